"""A platform server's side of MCP, in the modern era. The bridge serves the other."""

import base64
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from msgspec import Raw

from trunkline_common.base.errors import SERVER_NOT_FOUND, Failure, Refusal
from trunkline_common.model.kinds.platform import PlatformServer, TargetKind
from trunkline_common.model.resource import Resource
from trunkline_common.protocol import rawjson
from trunkline_common.protocol.caller import Caller
from trunkline_common.protocol.endpoint import Endpoint, Request, Response, Stream
from trunkline_common.protocol.message import Message
from trunkline_common.protocol.revisions import LEGACY, MODERN
from trunkline_common.service.node import Node
from trunkline_common.store.catalog import BOOKKEEPING
from trunkline_policy import access
from trunkline_runtime import wire
from trunkline_runtime.bridge import Bridge

from ..server_type import ServerType
from . import tasks
from .changes import Changes
from .handles import Handles
from .processes import Processes
from .rights import Rights
from .stored_runs import StoredRuns
from .targets import Artifact, Invocation, Result, Target, tool_error
from .tools import Tools
from .validation import misfits

_PAGE_TOOLS, _PAGE_BYTES = 200, 2**20
_CAPABILITIES = {"tools": {"listChanged": True}, "logging": {}, "extensions": {tasks.EXTENSION: {}}}
_UNCACHED = {"ttlMs": 0, "cacheScope": "private"}


class _Refusal(Exception):
    """Its arguments are the code, the text and perhaps the data of a JSON-RPC error."""


class PlatformServers(ServerType):
    bridged = False  # one bridge lasts through all of a server's revisions, so its listeners hear of them

    def __init__(self, node: Node) -> None:
        self.node = node
        self.runs = StoredRuns(node)
        self.tools = Tools(self._target_of, Handles(self.runs))
        self.changes = Changes(node, self.tools)
        self.rights = Rights(node.catalog)
        self._processes = Processes(node, self.runs)
        self._bridges: dict[str, Bridge] = {}
        node.catalog.watch(self._follow_catalog, ignoring=BOOKKEEPING)

    def open(self, server: Resource[Any]) -> Endpoint:
        if server.uid not in self._bridges:
            self._bridges[server.uid] = Bridge(_Server(self, server.uid), "modern")
        return _Lasting(self._bridges[server.uid])

    def _follow_catalog(self) -> None:
        self.changes.announce()
        for uid in [uid for uid in self._bridges if self.node.catalog.by_uid(PlatformServer, uid) is None]:
            self._bridges.pop(uid).retire()

    def _target_of(self, kind: TargetKind) -> Target:
        return self._processes if kind == "process" else self._http_targets[kind]

    @cached_property
    def _http_targets(self) -> Mapping[str, Target]:
        from ..connectors import targets

        return targets(self.node, self.changes.announce)


class _Lasting:
    """Keeps a bridge from being retired with one revision of its server."""

    def __init__(self, bridge: Bridge) -> None:
        self.handle = bridge.handle


class _Server:
    def __init__(self, shared: PlatformServers, uid: str) -> None:
        self._shared, self._catalog, self._uid = shared, shared.node.catalog, uid

    async def handle(self, request: Request, stream: Stream) -> Response:
        message, server = request.message, self._catalog.by_uid(PlatformServer, self._uid)
        if server is None:
            raise Refusal(SERVER_NOT_FOUND, "The server has been deleted.")
        if message is None or not message.is_request:
            return Response(202)
        try:
            result = await self._answer(server, request, message, stream)
        except _Refusal as refusal:
            return wire.modern_response(wire.error_for(message, *refusal.args))
        meta = result.get("_meta", {}) | {wire.SERVER_KEY: {"name": server.ref.name, "version": str(server.revision)}}
        return Response(200, wire.result_for(message, {"resultType": "complete"} | result | {"_meta": meta}))

    async def _answer(
        self, server: Resource[PlatformServer], request: Request, message: Message, stream: Stream
    ) -> Result:
        caller, versions = request.caller, [*reversed(MODERN), *reversed(LEGACY)]
        assert caller, "the proxy service knows every caller"
        if request.version not in MODERN:
            data = {"supported": versions, "requested": request.version}
            raise _Refusal(wire.UNSUPPORTED_VERSION, "Unsupported protocol version", data)
        match message.method:
            case wire.DISCOVER:
                told = {"instructions": server.spec.instructions} if server.spec.instructions else {}
                return {"supportedVersions": versions, "capabilities": _CAPABILITIES, **told, **_UNCACHED}
            case "tools/list":
                return await self._list(server, caller, message.param("cursor")) | _UNCACHED
            case "tools/call":
                return await self._call(server, caller, request, message, stream)
            case wire.LISTEN:
                return await self._shared.changes.listen(server.uid, caller, message, stream)
            case method if method in tasks.METHODS:
                return await self._task(server, caller, message)
        raise _Refusal(wire.METHOD_NOT_FOUND, "Method not found")

    async def _list(self, server: Resource[PlatformServer], caller: Caller, cursor: Any) -> Result:
        """A cursor is the last name given out, so it stays good while tools come and go."""
        after = "" if cursor is None else _name_in(cursor)
        page: list[Raw] = []
        room = min(_PAGE_BYTES, self._shared.node.settings.max_message // 2)
        for tool in await self._shared.tools.all(server):
            if tool.name > after and tool.visible_to(self._catalog, caller) and (entry := await tool.listing()):
                encoded = rawjson.encode(entry)
                room -= len(encoded)
                if len(page) == _PAGE_TOOLS or (page and room < 0):
                    return {"tools": page, "nextCursor": base64.b64encode(f"after {after}".encode()).decode()}
                page.append(Raw(encoded))
                after = tool.name
        return {"tools": page}

    async def _call(
        self, server: Resource[PlatformServer], caller: Caller, request: Request, message: Message, stream: Stream
    ) -> Result:
        name, arguments = message.name or "", message.param("arguments")
        unknown = _Refusal(wire.INVALID_PARAMS, f"Unknown tool: {name[:200]}")
        if (tool := await self._shared.tools.find(server, name)) is None:
            raise unknown
        access.require(self._catalog, caller, tool.folder, *tool.target.permissions)
        if (artifact := await tool.describe()) is None:
            raise unknown
        arguments = {} if arguments is None else arguments
        if not isinstance(arguments, dict):
            raise _Refusal(wire.INVALID_PARAMS, "The arguments must be an object.")
        if wrong := await misfits(artifact.input_schema, arguments, formats=artifact.parses_formats):
            return tool_error(f"Invalid arguments. {wrong}")
        call = Invocation(server, tool.folder, tool.target_name, arguments, caller, request, message, stream)
        async with self._shared.rights.held(caller, tool.folder, tool.target.permissions):
            result = await tool.target.call(call)
        return await _checked(artifact, result)

    async def _task(self, server: Resource[PlatformServer], caller: Caller, message: Message) -> Result:
        if not tasks.declared_by(message):
            needed: dict[str, Any] = {"requiredCapabilities": {"extensions": {tasks.EXTENSION: {}}}}
            raise _Refusal(wire.MISSING_CAPABILITY, "Declare the tasks extension to use it.", needed)
        run = await self._shared.runs.find(server, caller, message.name)
        if run is None:
            raise _Refusal(wire.INVALID_PARAMS, "There is no such task, or it has expired.")
        if message.method == "tasks/cancel":
            await self._shared.runs.cancel(run)
        return tasks.detailed(run) if message.method == "tasks/get" else {}


def _name_in(cursor: Any) -> str:
    try:
        word, name = base64.b64decode(cursor, validate=True).decode().split(" ")
    except (TypeError, ValueError):
        word = name = ""
    if word != "after":
        raise _Refusal(wire.INVALID_PARAMS, "The cursor is not one that this server gave.")
    return name


async def _checked(artifact: Artifact, result: Result) -> Result:
    """A client would throw away output that misses its schema. This way the model still sees what happened."""
    if artifact.output_schema is None or result.get("isError") or result.get("resultType", "complete") != "complete":
        return result
    try:
        wrong = await misfits(artifact.output_schema, result.get("structuredContent"))
    except Failure:  # it has run, so it is not failed for want of a check
        return result
    if wrong is None:
        return result
    given = rawjson.encode(result.get("structuredContent")).decode()
    text = f"The tool ran, but its output does not fit its schema. {wrong}\nThe output: {given}"
    return tool_error(text) | {"_meta": result.get("_meta", {})}
