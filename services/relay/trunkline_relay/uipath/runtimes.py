"""The CLI's WebSockets, as tunnels of this instance."""

import asyncio
import logging

from cachetools import TTLCache
from starlette.datastructures import Headers
from starlette.types import Receive, Scope, Send

from trunkline_common.base.errors import SERVER_NOT_FOUND, Failure, Refusal
from trunkline_common.identity.tokens import bearer_token
from trunkline_common.model.kinds.self_hosted import SelfHostedServer
from trunkline_common.service.node import Node
from trunkline_runtime.tunnel.link import Closed

from ..admission import Admission
from ..connection import ENDED, as_failure
from ..registration import admission_for
from ..registry import Registry, Tunnel
from ..sockets import Accepted
from .hub import Hub
from .tickets import Ticket

log = logging.getLogger(__name__)


class Runtimes:
    """An ASGI app."""

    def __init__(self, node: Node, registry: Registry) -> None:
        self._node, self._registry = node, registry
        self._unclosed: TTLCache[str, list[str]] = TTLCache(1000, 3600)

    async def admit(self, sealed: str) -> tuple[Ticket, Admission]:
        node = self._node
        ticket = Ticket.opened(node, sealed)
        await node.catalog.reach(ticket.revision)
        if (server := node.catalog.by_uid(SelfHostedServer, ticket.server)) is None:
            raise Refusal(SERVER_NOT_FOUND, "The server has been deleted.")
        admission = admission_for(node, server)
        admission.check(ticket.bearer(node))
        return ticket, admission

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        authorization, socket = Headers(scope=scope).get("authorization"), Accepted(receive, send)
        try:
            ticket, admission = await self.admit(bearer_token(authorization))
        except Failure:
            return await socket.close()
        await socket.accept()
        try:
            why = await self._carry(socket, ticket, admission)
        except (Closed, Failure, TimeoutError) as error:
            why = error if isinstance(error, Failure) else Closed()
            await asyncio.sleep(1)  # the CLI dials again with no pause of its own
        failure = as_failure(why)
        ENDED.labels(failure.reason.name if failure else "closed").inc()
        log.info("a tunnel ended: %s", failure or why, extra={"tunnel": ticket.tunnel, "group": admission.group})
        return await socket.close()

    async def _carry(self, socket: Accepted, ticket: Ticket, admission: Admission) -> Exception:
        node, registry = self._node, self._registry
        hub: Hub = Hub(
            socket, ticket.tunnel, node.settings.max_message, lambda: registry.set_owners(tunnel, hub.holds())
        )

        def tick() -> None:
            hub.tick()
            try:
                admission.check(ticket.bearer(node))
            except Failure as failure:
                hub.end(failure)

        tunnel = Tunnel(ticket.tunnel, admission, ticket.caller, "uipath CLI", hub, tick, hub.end, lambda: None)
        await asyncio.wait_for(hub.greet(), 20)
        with registry.holding(tunnel):
            for name in self._unclosed.pop(tunnel.id, []):
                hub.close_session(name)
            why = await hub.run()
            tunnel.leaving = True  # its sessions end with it, so nobody should wait for them
        await hub.close()
        self._unclosed[tunnel.id] = hub.unclosed
        return why
