"""Keeps one endpoint for each server, in step with the catalog."""

import asyncio
import importlib
import itertools

from trunkline_common.model.kinds.servers import Server, ServerSpec
from trunkline_common.protocol.endpoint import Endpoint, Request, Response, Stream
from trunkline_common.service.node import Node
from trunkline_runtime.bridge import Bridge

from .server_type import ServerType

_MOST_ANNOUNCED = 4000  # a heartbeat must fit a Kafka record. The others are routed by hash, which seldom moves them


class _Revision:
    """One revision of a server. Those before it stay until their calls end, since a call may await an answer."""

    def __init__(self, number: int, endpoint: Endpoint, bridge: Bridge | None) -> None:
        self.number = number
        self.earlier: list[_Revision] = []
        self._endpoint, self._bridge = endpoint, bridge
        self._calls: dict[int, Request] = {}
        self._retired = False

    @property
    def in_use(self) -> bool:
        return bool(self._calls or self.holds())

    async def handle(self, request: Request, stream: Stream) -> Response:
        for earlier in self.earlier:
            if earlier._awaits(request):
                return await earlier.handle(request, stream)
        self._calls[id(request)] = request
        try:
            return await self._endpoint.handle(request, stream)
        finally:
            del self._calls[id(request)]

    def _awaits(self, request: Request) -> bool:
        message = request.message
        if message is None:
            return False
        if message.is_request:
            return "requestState" in message.params and request.owner in self.holds()
        place = (request.owner, request.session)
        return any(call.message and (call.owner, call.session) == place for call in self._calls.values())

    def holds(self) -> set[str]:
        return self._bridge.holds() if self._bridge else set()

    def retire(self) -> None:
        if self._bridge and not self._retired:
            self._retired = True
            self._bridge.retire()

    async def close(self) -> None:
        if self._bridge:
            await self._bridge.close()


class Servers:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._types: dict[str, ServerType] = {}
        self._latest: dict[str, _Revision] = {}
        self._holding: set[Bridge] = set()  # so that a heartbeat need not ask every server
        self._announced: set[str] = set()

    def resolve(self, server: Server) -> Endpoint:
        known = self._latest.get(server.uid)
        if known is None or known.number < server.revision:
            latest = self._latest[server.uid] = self._open(server)
            if known:
                known.retire()
                latest.earlier, known.earlier = [known, *known.earlier], []
            return latest
        return known

    def _open(self, server: Server) -> _Revision:
        name = server.spec.type
        if name not in self._types:
            self._types[name] = importlib.import_module(f"{__package__}.{name}").build(self._node)
        kind = self._types[name]
        endpoint = kind.open(server)
        if not kind.bridged:
            return _Revision(server.revision, kind.front(server, endpoint), None)
        bridge: Bridge = Bridge(endpoint, kind.era, on_change=lambda: self._announce(bridge))
        return _Revision(server.revision, kind.front(server, bridge), bridge)

    def holds(self) -> set[str]:
        owners = (owner for bridge in self._holding for owner in bridge.holds())
        self._announced = set(itertools.islice(owners, _MOST_ANNOUNCED))
        return self._announced

    def _announce(self, changed: Bridge) -> None:
        if not (owners := changed.holds()):
            self._holding.discard(changed)
            return
        self._holding.add(changed)
        if len(self._announced) < _MOST_ANNOUNCED and not owners <= self._announced:
            self._node.presence.beat()

    def follow_catalog(self) -> None:
        for uid, latest in list(self._latest.items()):
            server = self._node.catalog.by_uid(ServerSpec, uid)
            if server is None:
                del self._latest[uid]
                done = [latest, *latest.earlier]
            else:
                if server.revision != latest.number:
                    latest.retire()
                done = [revision for revision in latest.earlier if not revision.in_use]
                latest.earlier = [revision for revision in latest.earlier if revision not in done]
            for revision in done:
                revision.retire()
                self._node.tasks.spawn(revision.close())

    def drain(self) -> None:
        for latest in self._latest.values():
            latest.retire()

    async def close(self) -> None:
        revisions = [revision for latest in self._latest.values() for revision in (latest, *latest.earlier)]
        await asyncio.gather(*(revision.close() for revision in revisions))
        await asyncio.gather(*(kind.close() for kind in self._types.values()))
