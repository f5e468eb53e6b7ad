"""Writes the `Mcp-Param-*` headers anew from the arguments that policy has passed.

A server, or a router in front of it, may act on such a header. The client's own could say what no step has read.
"""

from dataclasses import replace

from trunkline_common.model.kinds.servers import Server
from trunkline_common.protocol.endpoint import Endpoint, Handling, Request, Response, Stream
from trunkline_common.protocol.param_headers import PREFIX, mirror_arguments
from trunkline_common.store.catalog import Catalog

from ..arguments import arguments_of
from ..definitions import ToolDefinitions
from ..step import CALL_TOOL, Stage, Step


class ParamHeaders(Step):
    name = "headers"
    stages = (Stage.EXECUTOR,)

    def __init__(self, catalog: Catalog) -> None:
        super().__init__(catalog)
        self._definitions = ToolDefinitions(catalog)

    def applies_to(self, server: Server) -> bool:
        return self.catalog.policy_of(server).reads_arguments

    def handle(self, server: Server, request: Request, stream: Stream, inner: Endpoint) -> Handling:
        for name in request.headers:
            if name.startswith(PREFIX):
                return self._rewrite(server, request, stream, inner)
        return inner.handle(request, stream)

    async def _rewrite(self, server: Server, request: Request, stream: Stream, inner: Endpoint) -> Response:
        message = request.message
        headers = {name: value for name, value in request.headers.items() if not name.startswith(PREFIX)}
        if request.modern and message and message.method == CALL_TOOL:
            definition = await self._definitions.find(server, request, inner, message.name or "") or {}
            headers |= await mirror_arguments(definition.get("inputSchema"), await arguments_of(message))
        return await inner.handle(replace(request, headers=headers), stream)
