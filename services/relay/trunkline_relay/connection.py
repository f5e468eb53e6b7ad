"""One tunnel, from its `Hello` to its end."""

import asyncio
import logging

from prometheus_client import Counter

from trunkline_common.base.errors import INTERNAL, Failure, Reason, Refusal
from trunkline_common.identity.tokens import TOKEN_INVALID, bearer_token
from trunkline_common.service.node import Node
from trunkline_common.store.catalog import STORE_UNAVAILABLE
from trunkline_common.store.database import UNAVAILABLE
from trunkline_runtime.tunnel import frames
from trunkline_runtime.tunnel.client import TunnelClient
from trunkline_runtime.tunnel.frames import Frame, Goodbye, Hello, Notice, ProtocolViolation
from trunkline_runtime.tunnel.link import SocketClosed, TunnelLink

from .kinds import admit
from .registry import Tunnel, TunnelRegistry, tunnel_id
from .sockets import ServerSocket

log = logging.getLogger(__name__)

PROTOCOL_BROKEN = Reason("tunnel_violation", 502, "A runtime or agent broke the tunnel's protocol, and was dropped.")
ENDED = Counter("trunkline_relay_tunnels_ended", "Tunnels that ended or were refused, by reason.", ["reason"])
HELLO_TIMEOUT = 20.0
_REDIAL_WITHIN_SECONDS = 1.0


class TunnelConnection:
    def __init__(self, node: Node, registry: TunnelRegistry, socket: ServerSocket) -> None:
        self._node, self._registry, self._socket = node, registry, socket
        self._link = TunnelLink(socket)
        self._token = ""

    async def serve(self, authorization: str | None) -> None:
        """The socket is accepted first, so that a refusal can say why."""
        await self._socket.accept()
        try:
            self._token = bearer_token(authorization)
            why = await self._run()
        except Exception as error:
            why = error
        self._link.end(why)
        failure = as_failure(why)
        ENDED.labels(failure.reason.name if failure else "closed").inc()
        await self._socket.close(frames.notice_frame(Goodbye.of(failure)).encode() if failure else None)

    async def _run(self) -> Exception:
        node, link, registry = self._node, self._link, self._registry
        registry.require_room()
        caller = await node.verifier.verify(self._token)
        hello = await self._hello()
        terms = await admit(node.catalog, node.settings.public_url, caller, hello)
        client = TunnelClient(link, node.settings.max_message)
        tunnel = self._tunnel = Tunnel(
            tunnel_id(caller.uid, terms.group, hello.key),
            terms,
            caller,
            hello.host,
            client,
            tick=self._tick,
            close=link.end,
            on_drain=lambda: link.notify(frames.Restart(_REDIAL_WITHIN_SECONDS)),
        )
        link.notify(frames.Welcome(tunnel.id, node.settings.max_message, terms.details))
        about = {"tunnel": tunnel.id, "group": terms.group, "principal": caller.principal}
        with registry.holding(tunnel):
            registry.set_owners(tunnel, hello.owners)
            del hello  # it may be large, and a tunnel lives long
            await registry.announced(tunnel)
            log.info("a tunnel opened", extra=about)
            why = await link.run(client.take, self._on_notice)
        log.info("a tunnel ended: %s", f"it sent {why}" if isinstance(why, ProtocolViolation) else why, extra=about)
        return why

    async def _hello(self) -> Hello:
        try:
            hello = frames.notice_of(Frame.decode(await asyncio.wait_for(self._socket.receive(), HELLO_TIMEOUT)))
        except TimeoutError:
            raise ProtocolViolation("no greeting") from None
        if not isinstance(hello, Hello):
            raise ProtocolViolation("something other than a greeting")
        return hello

    def _tick(self) -> None:
        self._link.tick()
        try:
            self._tunnel.terms.check(self._node.verifier.recheck(self._token))
        except Exception as error:
            self._link.end(error)

    async def _on_notice(self, notice: Notice) -> None:
        tunnel = self._tunnel
        match notice:
            case frames.Token(token):
                if (await self._node.verifier.verify(token)).uid != tunnel.caller.uid:
                    raise Refusal(TOKEN_INVALID, "The new token belongs to someone else.")
                self._token = token
            case frames.Holds(owners):
                if tunnel.owners != frozenset(owners):
                    self._registry.set_owners(tunnel, owners)
            case frames.Leaving():
                tunnel.leaving = True
                self._registry.changed()
            case _:
                raise ProtocolViolation("a notice that only a relay sends")


def as_failure(why: Exception) -> Failure | None:
    """What to tell the other side; None if it is gone."""
    if isinstance(why, Failure | SocketClosed):
        return why if isinstance(why, Failure) else None
    if isinstance(why, ProtocolViolation):
        return Refusal(PROTOCOL_BROKEN, f"The tunnel was dropped for sending {why}.")
    if isinstance(why, UNAVAILABLE):
        return Refusal(STORE_UNAVAILABLE, "The database is unreachable.")
    log.error("a tunnel failed", exc_info=why)
    return Refusal(INTERNAL, "The relay failed.")
