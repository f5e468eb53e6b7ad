"""This instance's tunnels: what peers are told of them, and which one gets a request."""

import asyncio
import random
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from itertools import islice

from cachetools import TTLCache
from prometheus_client import Gauge

from trunkline_common.base.errors import DRAINING, OVERLOADED, SESSION_NOT_FOUND, Reason, Refusal
from trunkline_common.base.fair_share import FairShare
from trunkline_common.base.tasks import Tasks
from trunkline_common.bus.presence import Presence
from trunkline_common.protocol import tunnels
from trunkline_common.protocol.caller import Caller
from trunkline_common.protocol.endpoint import Endpoint, Request, Response, Stream
from trunkline_runtime.http.streams import RenamingStream
from trunkline_runtime.tunnel.dialer import MAX_OWNERS

from .settings import RelaySettings
from .terms import TunnelTerms

REPLACED = Reason("tunnel_replaced", 409, "The same runtime or agent opened a newer tunnel.")
TUNNELS = Gauge("trunkline_relay_tunnels", "Tunnels that this instance has.")
_LEFT = "left:"
_OWNER = re.compile(r"[\w-]+/[\w-]+", re.ASCII)
# A heartbeat is one Kafka record, of at most 1 MiB. So much of it may name tunnels, and owners.
_TUNNEL_BYTES, _OWNER_BYTES = 800_000, 128_000


def tunnel_id(caller_uid: str, group: str, key: str) -> str:
    """It includes the caller, so that nobody else gets the same id, even with the key."""
    return blake2b(f"{caller_uid} {group} {key}".encode(errors="replace"), digest_size=10).hexdigest()


@dataclass(eq=False)
class Tunnel:
    id: str
    terms: TunnelTerms
    caller: Caller
    host: str
    endpoint: Endpoint
    tick: Callable[[], None]
    """Called once a second."""
    close: Callable[[Exception], None]
    on_drain: Callable[[], None]
    since: float = field(default_factory=time.time)
    owners: frozenset[str] = frozenset()
    calls: int = 0
    leaving: bool = False

    @property
    def heartbeat_bytes(self) -> int:
        """The bytes of a heartbeat that name it and its place in its group."""
        return len(self.terms.group.encode()) + len(self.id) + 15


class TunnelRegistry:
    def __init__(self, presence: Presence, instance: str, settings: RelaySettings) -> None:
        self.closing = False
        """While set, only messages of calls in flight pass: notifications, and answers to a server's requests."""
        self._presence, self._instance, self._settings = presence, instance, settings
        self._tunnels: dict[str, Tunnel] = {}
        self._groups: dict[str, list[Tunnel]] = {}
        self._left: TTLCache[str, bool] = TTLCache(1000, 2 * settings.relay_reconnect_grace)
        self._recently_seen: TTLCache[str, bool] = TTLCache(10**6, settings.relay_reconnect_grace)
        self._slots, self._heartbeat_space = FairShare(settings.relay_max_tunnels), FairShare(_TUNNEL_BYTES)
        self._began = time.monotonic()
        self._announcement: asyncio.TimerHandle | None = None

    def start(self, tasks: Tasks) -> None:
        self._presence.holds = self._holds
        tasks.every(1, self._tick)
        TUNNELS.set_function(lambda: len(self._tunnels))

    def __iter__(self) -> Iterator[Tunnel]:
        return iter(list(self._tunnels.values()))

    def get(self, tunnel_id: str) -> Tunnel | None:
        return self._tunnels.get(tunnel_id)

    def of(self, group: str) -> list[Tunnel]:
        return [tunnel for tunnel in self._groups.get(group, ()) if not tunnel.leaving]

    def require_room(self, account: str = "") -> None:
        """With no account, whether there is room for anyone."""
        if self._presence.state == "draining":
            raise Refusal(DRAINING, "This relay instance is stopping.")
        if not self._slots.admits(account):
            raise Refusal(OVERLOADED, "This relay instance has no room for the tunnel (TRUNKLINE_RELAY_MAX_TUNNELS).")
        if not self._heartbeat_space.admits(account):
            raise Refusal(OVERLOADED, "This relay instance cannot announce any more of this caller's tunnels.")

    @contextmanager
    def holding(self, tunnel: Tunnel) -> Iterator[None]:
        """Of two connections with one id the newer stays, since the older is one that its owner has given up."""
        self.require_room(tunnel.caller.account)
        if older := self._tunnels.get(tunnel.id):
            self._remove(older)
            older.close(Refusal(REPLACED, "A newer connection took this one's place."))
        self._tunnels[tunnel.id] = tunnel
        self._slots.take(tunnel.caller.account)
        self._heartbeat_space.take(tunnel.caller.account, tunnel.heartbeat_bytes)
        self._groups.setdefault(tunnel.terms.group, []).append(tunnel)
        self.changed()
        try:
            yield
        finally:
            if self._tunnels.get(tunnel.id) is tunnel:
                self._remove(tunnel)

    def _remove(self, tunnel: Tunnel) -> None:
        del self._tunnels[tunnel.id]
        self._slots.give_back(tunnel.caller.account)
        self._heartbeat_space.give_back(tunnel.caller.account, tunnel.heartbeat_bytes)
        group = self._groups[tunnel.terms.group]
        group.remove(tunnel)
        if not group:
            del self._groups[tunnel.terms.group]
        if tunnel.leaving:
            self._left[tunnel.id] = True
        self.changed()

    def set_owners(self, tunnel: Tunnel, owners: Iterable[str]) -> None:
        tunnel.owners = frozenset(filter(_OWNER.fullmatch, islice(owners, MAX_OWNERS)))
        self.changed()

    def changed(self) -> None:
        """Tell peers soon. Changes that come together share a heartbeat."""
        if self._announcement is None:
            delay = min(0.005 + len(self._tunnels) / 2000, 0.5)
            self._announcement = asyncio.get_running_loop().call_later(delay, self._announce)

    async def announced(self, tunnel: Tunnel) -> None:
        """Wait until a heartbeat with the tunnel has come back, so that the dispatchers know of it too."""
        key = tunnels.tunnel_key(tunnel.id)
        for _ in range(100):
            await asyncio.sleep(0.02)
            if any(peer.instance == self._instance and key in peer.holds for peer in self._presence.instances("relay")):
                return

    def _announce(self) -> None:
        self._announcement = None
        self._presence.beat()

    def _holds(self) -> Iterator[str]:
        for group in self._groups:
            yield from islice(tunnels.share_names(group), len(self.of(group)))
        yield from map(tunnels.tunnel_key, self._tunnels)
        yield from (_LEFT + name for name in list(self._left))
        yield from self._owners()

    def _owners(self) -> Iterator[str]:
        """As many as fit. Tunnels with few come first, and none takes more than its share of what is left."""
        room = _OWNER_BYTES
        holders = sorted((t for t in self._tunnels.values() if t.owners), key=lambda tunnel: len(tunnel.owners))
        for number, tunnel in enumerate(holders):
            floor = room - room // (len(holders) - number)
            for owner in tunnel.owners:
                if (after := room - len(owner) - 3) < floor:
                    break
                room = after
                if tunnel.terms.serves(owner.partition("/")[0]):
                    yield owner

    async def _tick(self) -> None:
        for tunnel in self:
            tunnel.tick()
        for peer in self._presence.instances("relay"):
            self._recently_seen.update((key, True) for key in peer.holds if key.startswith(tunnels.tunnel_key("")))

    async def handle(self, group: str, request: Request, stream: Stream) -> Response:
        """Pass a request to a tunnel of the group."""
        if self.closing and (request.message is None or request.message.is_request):
            raise Refusal(DRAINING, "The relay instance is stopping, and the tunnel has not moved to another.")
        if request.session is None:
            tunnel = self._choose(group, request)
            onward = request
        else:
            opener, _, session = request.session.partition("/")
            tunnel = self._find(group, opener, request.session)
            onward = replace(request, session=session, moved=tunnel.terms.roaming and tunnel.id != opener)
        prefix = f"{tunnel.id}/"  # so that a tunnel can name no sessions but its own
        counts = request.verb != "GET"
        tunnel.calls += counts
        try:
            response = await tunnel.endpoint.handle(onward, RenamingStream(stream, lambda name: prefix + name))
        finally:
            tunnel.calls -= counts
        response.session = response.session and prefix + response.session
        return response

    def _choose(self, group: str, request: Request) -> Tunnel:
        if not (candidates := self.of(group)):
            raise Refusal(tunnels.NOT_CONNECTED, "No runtime or relay agent is connected for the server.")
        if len(candidates) == 1:
            return candidates[0]
        if request.message and request.message.method == "initialize":
            return random.choice(candidates)
        holders = [tunnel for tunnel in candidates if request.owner in tunnel.owners]
        if not holders and candidates[0].terms.spread:
            return min(candidates, key=lambda tunnel: (tunnel.calls, random.random()))
        return _rendezvous(request.owner, holders or candidates)

    def _find(self, group: str, opener: str, session: str) -> Tunnel:
        tunnel = self._tunnels.get(opener)
        if tunnel and tunnel.terms.group == group and not (tunnel.leaving and tunnel.terms.roaming):
            return tunnel
        if (others := self.of(group)) and others[0].terms.roaming:
            return _rendezvous(session, others)
        if self._may_return(opener):
            raise Refusal(tunnels.NOT_CONNECTED, "The runtime that has this session is not connected just now.")
        raise Refusal(SESSION_NOT_FOUND, "The session ended with its runtime. Initialize a new one.")

    def _may_return(self, name: str) -> bool:
        peers, key = list(self._presence.instances("relay")), tunnels.tunnel_key(name)
        if name in self._left or any(_LEFT + name in peer.holds for peer in peers):
            return False
        too_young_to_know = time.monotonic() - self._began < self._settings.relay_reconnect_grace
        return too_young_to_know or key in self._recently_seen or any(key in peer.holds for peer in peers)


def _rendezvous(key: str, candidates: list[Tunnel]) -> Tunnel:
    return max(candidates, key=lambda tunnel: blake2b(f"{tunnel.id} {key}".encode(), digest_size=8).digest())
