"""What other services ask of this instance: requests for its tunnels, and their status."""

from typing import Any

from trunkline_common.base.errors import DRAINING, Refusal
from trunkline_common.base.tasks import Tasks
from trunkline_common.protocol.endpoint import Request, Response, Stream
from trunkline_runtime.tunnel.frames import Notice, ProtocolViolation
from trunkline_runtime.tunnel.link import TunnelLink
from trunkline_runtime.tunnel.relay_client import GROUP_HEADER
from trunkline_runtime.tunnel.server import TunnelServer

from .registry import TunnelRegistry
from .sockets import ServerSocket


class InternalApi:
    def __init__(self, registry: TunnelRegistry, tasks: Tasks, instance: str, max_message: int) -> None:
        self._registry, self._tasks, self._instance, self._max_message = registry, tasks, instance, max_message
        self._links: dict[TunnelLink, TunnelServer] = {}

    @property
    def busy(self) -> bool:
        return any(server.calls for server in self._links.values())

    async def serve(self, socket: ServerSocket) -> None:
        await socket.accept()
        link = TunnelLink(socket)
        server = self._links[link] = TunnelServer(link, self, self._max_message)
        self._tasks.spawn(link.run_ticks())
        try:
            await link.run(server.take, _refuse)
        finally:
            del self._links[link]
            await server.close()
        await socket.close()

    async def handle(self, request: Request, stream: Stream) -> Response:
        return await self._registry.handle(request.headers.pop(GROUP_HEADER), request, stream)

    async def close(self) -> None:
        for link in list(self._links):
            await link.flush()
            link.end(Refusal(DRAINING, "The relay instance is stopping."))

    def status(self, group: str) -> list[dict[str, Any]]:
        return [
            {
                "id": tunnel.id,
                "host": tunnel.host,
                "principal": tunnel.caller.principal,
                "since": tunnel.since,
                "calls": tunnel.calls,
                "instance": self._instance,
            }
            for tunnel in self._registry.of(group)
        ]


async def _refuse(notice: Notice) -> None:
    raise ProtocolViolation("a notice that no service sends")
