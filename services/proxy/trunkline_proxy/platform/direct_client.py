"""Sends part of a call that the dispatcher has already admitted to an executor of another service."""

import asyncio
import random

from trunkline_common.base.errors import OVERLOADED, Reason, Refusal
from trunkline_common.bus.base import INLINE_LIMIT
from trunkline_common.calls.bus_endpoint import BusEndpoint
from trunkline_common.calls.client import CallClient
from trunkline_common.calls.pending import PendingCall
from trunkline_common.model.kinds.servers import Server
from trunkline_common.protocol.events import Call
from trunkline_common.service.node import Node
from trunkline_policy.pipeline import Pipeline
from trunkline_policy.step import Stage


class DirectCallClient(CallClient):
    """Its calls go straight to a mailbox. No client can send one there, and rules and rates are not applied twice."""

    def __init__(self, node: Node, service: str) -> None:
        super().__init__(node)
        self._service = service
        self._pipeline = Pipeline(node.catalog, Stage.INTERNAL_CLIENT)
        self._starting = asyncio.Lock()
        self._started = False

    async def to(self, server: Server) -> BusEndpoint:
        """The service's endpoint for this server. The first use opens the mailbox for replies."""
        async with self._starting:
            if not self._started:
                await self.start()
                self._started = True
        return BusEndpoint(self, self._node.tracer, server, self._pipeline.admit)

    async def place(self, call: Call, server: Server) -> PendingCall:
        self._require_bus()
        if len(call.body) > INLINE_LIMIT:
            await self._node.bus.offload(call)
        peers = [peer for peer in self._node.presence.instances(self._service) if peer.state != "draining"]
        if not peers:
            raise Refusal(Reason.named("no_executor", 503), f"No instance of the {self._service} service is running.")
        ready = [peer.mailbox for peer in peers if peer.state == "ready" and peer.mailbox]
        if not ready:
            raise Refusal(OVERLOADED, f"Every instance of the {self._service} service is full.")
        executor = random.choice(ready)
        self._node.bus.send(executor, call)
        pending = self._open(call, server, 0)
        pending.executor = executor
        return pending
