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
from trunkline_runtime.tunnel.link import SocketClosed

from ..connection import ENDED, HELLO_TIMEOUT, as_failure
from ..registration import runtime_terms
from ..registry import Tunnel, TunnelRegistry
from ..sockets import ServerSocket
from ..terms import TunnelTerms
from .hub import SignalRHub
from .tickets import SocketTicket

log = logging.getLogger(__name__)


class RuntimeSockets:
    """An ASGI app."""

    def __init__(self, node: Node, registry: TunnelRegistry) -> None:
        self._node, self._registry = node, registry
        self._unclosed: TTLCache[str, list[str]] = TTLCache(1000, 3600)

    async def admit(self, sealed: str) -> tuple[SocketTicket, TunnelTerms]:
        node = self._node
        ticket = SocketTicket.opened(node.settings.bus_keys, sealed)
        await node.catalog.reach(ticket.revision)
        if (server := node.catalog.by_uid(SelfHostedServer, ticket.server)) is None:
            raise Refusal(SERVER_NOT_FOUND, "The server has been deleted.")
        terms = runtime_terms(node.catalog, node.settings.public_url, server)
        terms.check(ticket.bearer(node.verifier, node.catalog))
        return ticket, terms

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        authorization, socket = Headers(scope=scope).get("authorization"), ServerSocket(receive, send)
        try:
            ticket, terms = await self.admit(bearer_token(authorization))
        except Failure:
            return await socket.close()
        await socket.accept()
        try:
            why = await self._run(socket, ticket, terms)
        except (SocketClosed, Failure, TimeoutError) as error:
            why = error if isinstance(error, Failure) else SocketClosed()
            await asyncio.sleep(1)  # the CLI dials again with no pause of its own
        failure = as_failure(why)
        ENDED.labels(failure.reason.name if failure else "closed").inc()
        log.info("a tunnel ended: %s", failure or why, extra={"tunnel": ticket.tunnel, "group": terms.group})
        return await socket.close()

    async def _run(self, socket: ServerSocket, ticket: SocketTicket, terms: TunnelTerms) -> Exception:
        node, registry = self._node, self._registry
        hub: SignalRHub = SignalRHub(
            socket, ticket.tunnel, node.settings.max_message, lambda: registry.set_owners(tunnel, hub.holds())
        )

        def tick() -> None:
            hub.tick()
            try:
                terms.check(ticket.bearer(node.verifier, node.catalog))
            except Failure as failure:
                hub.end(failure)

        tunnel = Tunnel(ticket.tunnel, terms, ticket.caller, "uipath CLI", hub, tick, hub.end, lambda: None)
        await asyncio.wait_for(hub.handshake(), HELLO_TIMEOUT)
        with registry.holding(tunnel):
            for name in self._unclosed.pop(tunnel.id, []):
                hub.close_session(name)
            why = await hub.run()
            tunnel.leaving = True  # its sessions end with it, so nobody should wait for them
        await hub.close()
        self._unclosed[tunnel.id] = hub.unclosed
        return why
