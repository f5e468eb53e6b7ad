"""The client with which the proxy calls a server over the bus, on a caller's behalf."""

import asyncio

from trunkline_common.calls.bus_endpoint import BusEndpoint
from trunkline_common.calls.client import CallClient
from trunkline_common.model.kinds.servers import Server
from trunkline_common.protocol.endpoint import Request, Response, Stream
from trunkline_common.service.node import Node
from trunkline_policy.pipeline import Pipeline
from trunkline_policy.step import Stage


class InternalClient(CallClient):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self._pipeline = Pipeline(node.catalog, Stage.INTERNAL_CLIENT)
        self._starting: asyncio.Task[None] | None = None

    async def call(self, server: Server, request: Request, stream: Stream) -> Response:
        """The mailbox for replies opens at the first call, since many proxies never need one."""
        if self._starting is None or (self._starting.done() and self._starting.exception()):
            self._starting = self._node.tasks.spawn(self.start())
        await asyncio.shield(self._starting)
        return await BusEndpoint(self, self._node.tracer, server, self._pipeline.admit).handle(request, stream)
