"""The inspector's client. It goes through a gateway as the signed-in user, so roles, rules and the audit trail apply.

It speaks the sessionless revision, so there is nothing to hold between two pages. Older servers are bridged.
"""

import asyncio
import importlib
import json
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from importlib.metadata import version
from typing import Any

import aiohttp

from trunkline_common.base.errors import Failure, Reason, Refusal
from trunkline_common.model.kinds.servers import Server, server_path
from trunkline_common.protocol import rawjson, revisions
from trunkline_common.protocol.paging import Pager
from trunkline_common.protocol.sse import SseParser
from trunkline_policy.pipeline import Pipeline
from trunkline_policy.step import Stage

from .forms.shape import mapping
from .visit import Visit

GATEWAY_UNAVAILABLE = Reason("gateway_unavailable", 503, "The console could not reach a gateway.")

Json = dict[str, Any]
_TOKEN_LIFETIME = 3600
_META = {
    revisions.VERSION_KEY: revisions.MODERN[-1],
    revisions.CAPABILITIES_KEY: {"elicitation": {"form": {}, "url": {}}},
    revisions.META + "clientInfo": {"name": "trunkline-console", "version": version("trunkline")},
}


class McpClient:
    def __init__(self, visit: Visit, server: Server) -> None:
        Pipeline(visit.node.catalog, Stage.INTERNAL_CLIENT).admit(server, visit.caller)
        self._node, self._caller = visit.node, visit.caller
        self._path = server_path(visit.node.catalog, server)

    async def tools(self) -> tuple[dict[str, Json], Json]:
        """The tools by name, and the error that cut the list short, if one did."""
        tools: dict[str, Json] = {}
        for params in (pager := Pager()):
            *_, reply = [each async for each in self._send("tools/list", params)]
            if "error" in reply:
                return tools, mapping(reply["error"])
            entries = map(rawjson.value, pager.read(mapping(reply["result"])))
            tools |= {str(tool.get("name")): tool for tool in map(mapping, entries)}
        return tools, {}

    async def call(self, params: Json, schema: object) -> AsyncGenerator[Json, None]:
        """Notifications as they come, then the response. Closing the iterator cancels the call."""
        inbound = await asyncio.to_thread(importlib.import_module, "mcp.shared.inbound")  # the first takes a second
        headers = {"mcp-name": inbound.encode_header_value(params["name"])}
        if not inbound.find_invalid_x_mcp_header(schema):
            headers |= inbound.mcp_param_headers(inbound.x_mcp_header_map(schema), params["arguments"])
        meta = {"progressToken": "inspector", revisions.META + "logLevel": "debug"}
        async with aclosing(self._send("tools/call", params, meta, headers)) as messages:
            async for message in messages:
                yield message

    async def _send(
        self, method: str, params: Json, meta: Json | None = None, headers: dict[str, str] | None = None
    ) -> AsyncGenerator[Json, None]:
        gateway = self._node.presence.url_of("gateway")
        if gateway is None:
            raise Refusal(GATEWAY_UNAVAILABLE, "No gateway is running.")
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params | {"_meta": _META | (meta or {})}}
        headers = (headers or {}) | {
            "authorization": f"Bearer {await self._node.minter.user_token(self._caller, _TOKEN_LIFETIME)}",
            "accept": "application/json, text/event-stream",
            "host": self._node.settings.public_url.partition("://")[2],
            "mcp-method": method,
            revisions.VERSION_HEADER: revisions.MODERN[-1],
        }
        try:
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(connect=5)) as http,  # the gateway ends every call
                http.post(gateway + self._path, json=request, headers=headers) as reply,
            ):
                async for message in self._messages(reply):
                    yield message
                    if "result" in message or "error" in message:
                        return
        except (aiohttp.ClientError, TimeoutError, ValueError):
            pass
        raise Failure(GATEWAY_UNAVAILABLE, "The gateway gave no answer. A call may have run.")

    async def _messages(self, reply: aiohttp.ClientResponse) -> AsyncIterator[Json]:
        if reply.content_type != "text/event-stream":
            yield mapping(json.loads(await reply.read()))
            return
        parser = SseParser(self._node.settings.max_message)
        async for chunk in reply.content.iter_any():
            for event in parser.feed(chunk):
                yield mapping(json.loads(event.data))
