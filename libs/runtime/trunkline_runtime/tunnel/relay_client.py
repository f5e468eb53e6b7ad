"""How another service reaches the endpoint behind a tunnel: over one link to each relay instance that it needs."""

import asyncio
import random
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import aiohttp

from trunkline_common.base import clock
from trunkline_common.base.errors import Refusal
from trunkline_common.base.keys import BrokenSeal, Keyring
from trunkline_common.net.clients import peer_session
from trunkline_common.protocol import tunnels
from trunkline_common.protocol.endpoint import Endpoint, Request, Response, Stream
from trunkline_common.protocol.events import Heartbeat
from trunkline_common.service.node import Node

from .client import TunnelClient
from .frames import Notice
from .link import SocketClosed, TunnelLink

LINK_PATH = "/relay_/internal/link"
STATUS_PATH = "/relay_/internal/tunnels"
GROUP_HEADER = "trunkline-group"
_TOKEN_CONTEXT = "relay pass"


def peer_token(keys: Keyring) -> str:
    """Shows a relay instance that the bearer has the bus keys."""
    return keys.seal_text(str(clock.now() + 60).encode(), _TOKEN_CONTEXT)


def is_peer_token(keys: Keyring, text: str) -> bool:
    try:
        return float(keys.open_text(text, _TOKEN_CONTEXT)) > clock.now()
    except BrokenSeal:
        return False


async def list_tunnels(node: Node, group: str) -> list[dict[str, Any]]:
    """Each tunnel of a group: `id`, `host`, `principal`, `since` (epoch seconds), `calls` in flight and `instance`."""
    found: dict[str, dict[str, Any]] = {}
    query, headers = {"group": group}, {"authorization": f"Bearer {peer_token(node.settings.bus_keys)}"}
    async with peer_session(total=2) as http:
        for peer in [peer for peer in node.presence.instances("relay") if group in peer.holds]:
            with suppress(aiohttp.ClientError, TimeoutError):
                async with http.get(
                    peer.url + STATUS_PATH, params=query, headers=headers, raise_for_status=True
                ) as reply:
                    found |= {tunnel["id"]: tunnel for tunnel in await reply.json()}
    return sorted(found.values(), key=lambda tunnel: tunnel["since"])


class RelayClient:
    """A service needs only one."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._links: dict[str, asyncio.Future[TunnelClient | None]] = {}

    def connected(self, group: str) -> int:
        return self._node.presence.count_tunnels(group)

    def endpoint(self, group: str) -> Endpoint:
        """Served by some tunnel of the group; a session, by the one that opened it. `Request.caller` stays behind."""
        return _GroupEndpoint(self, group)

    async def handle(self, group: str, request: Request, stream: Stream) -> Response:
        request = replace(request, headers=request.headers | {GROUP_HEADER: group})
        for peer in self._candidates(group, request):
            if peer.instance not in self._links:
                self._links[peer.instance] = asyncio.Future()
                self._node.tasks.spawn(self._keep_link(peer))
            if client := await asyncio.shield(self._links[peer.instance]):
                return await client.handle(request, stream)
        raise Refusal(tunnels.NOT_CONNECTED, "Nothing is connected that could take the call.")

    def _candidates(self, group: str, request: Request) -> list[Heartbeat]:
        """The best first. One that has died is still listed for a few seconds, and then refuses the connection."""
        wanted = tunnels.tunnel_key(request.session) if request.session else request.owner

        def rank(peer: Heartbeat) -> tuple[bool, bool, float]:
            draws = (random.random() for _ in tunnels.shares(peer, group))
            return wanted in peer.holds, peer.state != "draining", max(draws)

        return sorted((p for p in self._node.presence.instances("relay") if group in p.holds), key=rank, reverse=True)

    async def _keep_link(self, peer: Heartbeat) -> None:
        from .sockets import dial

        ready = self._links[peer.instance]
        try:
            with suppress(SocketClosed):
                async with dial(peer.url + LINK_PATH, peer_token(self._node.settings.bus_keys), direct=True) as socket:
                    link = TunnelLink(socket)
                    client = TunnelClient(link, self._node.settings.max_message)
                    ready.set_result(client)
                    self._node.tasks.spawn(link.run_ticks())
                    await link.run(client.take, _ignore)
        finally:
            del self._links[peer.instance]
            if not ready.done():
                ready.set_result(None)


@dataclass(frozen=True)
class _GroupEndpoint:
    client: RelayClient
    group: str

    async def handle(self, request: Request, stream: Stream) -> Response:
        return await self.client.handle(self.group, request, stream)


async def _ignore(notice: Notice) -> None:
    return
