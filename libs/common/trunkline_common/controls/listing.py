"""Reading and rewriting `tools/list`."""

import secrets
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from msgspec import Raw

from ..errors import BAD_REPLY, Failure
from ..mcp import rawjson
from ..mcp.endpoint import Endpoint, Request, Response, Stream
from ..mcp.message import Message, object_or_empty
from ..mcp.revisions import CAPABILITIES_KEY, META, VERSION_HEADER, VERSION_KEY

LIST = "tools/list"
UNCACHED = {"ttlMs": 0, "cacheScope": "private"}
"""The hints of a list that differs by caller, and that an administrator can change at any moment."""

_MAX_PAGES = 1000
_ENVELOPE = (VERSION_KEY, CAPABILITIES_KEY, META + "clientInfo")
_KEPT_HEADERS = (VERSION_HEADER, "traceparent", "tracestate", "baggage")


class Tool(NamedTuple):
    name: str
    members: dict[str, Raw]


class ListRefused(Exception):
    """The server answered with an error."""

    def __init__(self, response: Response) -> None:
        self.response = response


def result_of(response: Response) -> dict[str, Raw]:
    """A client that reads keys in any letter case must find no list beside the one that is judged."""
    fields = response.message.fields if response.message else {}
    result = object_or_empty(fields.get("result"))
    for members, name in ((fields, "result"), (result, "tools")):
        if any(key != name and key.casefold() == name for key in members):
            raise Failure(BAD_REPLY, f"The server's answer to tools/list has a look-alike of {name}.")
    return result


def tools_in(result: dict[str, Raw]) -> list[Tool]:
    """Entries without a name are left out, since nothing could be decided about them."""
    try:
        entries = [object_or_empty(item) for item in rawjson.items(result.get("tools", b""))]
        names = [rawjson.value(entry.get("name", b"null")) for entry in entries]
    except (ValueError, RecursionError):
        raise Failure(BAD_REPLY, "The server's answer to tools/list holds no list of tools.") from None
    return [Tool(name, entry) for name, entry in zip(names, entries, strict=True) if isinstance(name, str)]


def with_tools(response: Response, tools: list[Tool], modern: bool) -> Response:
    assert response.message
    result: dict[str, Any] = {**result_of(response), "tools": [tool.members for tool in tools]}
    if modern or not UNCACHED.keys().isdisjoint(result):
        result |= UNCACHED
    return replace(response, message=response.message.replace(result=result))


def alongside(request: Request, method: str, params: dict[str, Any]) -> Request:
    """A request of our own, as the sender of `request` would make it: in its session, with its capabilities."""
    headers = {name: request.headers[name] for name in _KEPT_HEADERS if name in request.headers}
    if request.modern and request.message:
        headers["mcp-method"] = method
        params = params | {"_meta": {key: value for key, value in request.message.meta.items() if key in _ENVELOPE}}
    message = Message.build(id=f"trunkline-{secrets.token_hex(8)}", method=method, params=params)
    return replace(request, message=message, headers=headers)


class Only:
    """A `Stream` that passes on just the messages that are wanted, and fixes no status."""

    def __init__(self, stream: Stream, wanted: Callable[[Message], bool]) -> None:
        self._stream, self._wanted = stream, wanted

    def open(self, session: str | None = None) -> None:
        return

    async def send(self, message: Message) -> None:
        if self._wanted(message):
            await self._stream.send(message)


async def all_tools(endpoint: Endpoint, request: Request, stream: Stream, start: str | None = None) -> list[Tool]:
    """Every page from `start`, as the sender of `request` would get it. Only the server's questions go to `stream`."""
    tools: list[Tool] = []
    cursors: list[Any] = [start] if start else []
    questions = Only(stream, lambda message: message.is_request)
    while len(cursors) < _MAX_PAGES:
        params = {"cursor": cursors[-1]} if cursors else {}
        response = await endpoint.handle(alongside(request, LIST, params), questions)
        if not (result := result_of(response)):
            raise ListRefused(response)
        tools += tools_in(result)
        cursor = rawjson.value(result.get("nextCursor", b"null"))
        if not cursor or cursor in cursors:
            break
        cursors.append(cursor)
    return tools
