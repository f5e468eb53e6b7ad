"""The `Mcp-Param-*` headers that mirror tool arguments, for tools whose schemas ask for them."""

import asyncio
import importlib
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from trunkline_common.base.errors import Failure
from trunkline_common.protocol import rawjson
from trunkline_common.protocol.message import Message
from trunkline_common.protocol.paging import Pager

from ..wire import HEADER_MISMATCH, as_object, error_for, opens_with, result_of

ListTools = Callable[[dict[str, Any]], Awaitable[Message | None]]
"""Sends `tools/list` with these params."""

_MARK = b"x-mcp-header"
_FRESH = 60.0


class ParamHeaders:
    """Knows the annotated schemas of one server as one caller sees it."""

    def __init__(self) -> None:
        self._schemas: dict[str, Any] = {}
        self._expires = 0.0
        self._loading = asyncio.Lock()

    def forget(self) -> None:
        self._expires = 0.0

    async def refusal(self, call: Message, headers: Mapping[str, str], list_tools: ListTools) -> Message | None:
        """The error for a `tools/call` whose headers differ from its arguments."""
        for _ in ("as remembered", "as it is now"):
            if (schema := await self._schema(call, list_tools)) is None:
                return None
            from mcp.shared.inbound import validate_mcp_param_headers

            if not (rejection := validate_mcp_param_headers(schema, as_object(call.param("arguments")), headers)):
                return None
            self.forget()
        return error_for(call, HEADER_MISMATCH, rejection.message) if rejection else None

    async def headers_for(self, call: Message, list_tools: ListTools) -> dict[str, str]:
        if (schema := await self._schema(call, list_tools)) is None:
            return {}
        from mcp.shared.inbound import find_invalid_x_mcp_header, mcp_param_headers, x_mcp_header_map

        if find_invalid_x_mcp_header(schema):
            return {}
        headers = mcp_param_headers(x_mcp_header_map(schema), as_object(call.param("arguments")))
        return {name.lower(): value for name, value in headers.items()}

    async def _schema(self, call: Message, list_tools: ListTools) -> Any:
        if time.monotonic() >= self._expires:
            async with self._loading:
                if time.monotonic() >= self._expires:
                    try:
                        self._schemas = await _annotated_schemas(list_tools)
                    except Failure as failure:
                        failure.outcome = "not_started"  # of the call, which is still here
                        raise
                    self._expires = time.monotonic() + _FRESH
        if not self._schemas or (schema := self._schemas.get(call.name or "")) is None:
            return None
        await asyncio.to_thread(importlib.import_module, "mcp.shared.inbound")  # the first import takes a second
        return schema


async def _annotated_schemas(list_tools: ListTools) -> dict[str, Any]:
    schemas: dict[str, Any] = {}
    for params in (pager := Pager()):
        page = result_of(await list_tools(params))
        if not opens_with(page.get("tools", b""), b"["):
            break
        for entry in pager.read(page):
            tool = as_object(rawjson.value(entry)) if _MARK in bytes(entry) else {}
            if _MARK.decode() in repr(tool.get("inputSchema")):
                schemas[str(tool.get("name"))] = tool["inputSchema"]
    return schemas
