"""What other services ask of this instance: requests for its tunnels, and their status."""

from typing import Any

from trunkline_common.base.errors import DRAINING, Refusal
from trunkline_common.protocol.endpoint import Request, Response, Stream
from trunkline_common.service.node import Node
from trunkline_runtime.tunnel.frames import Notice, Violation
from trunkline_runtime.tunnel.link import Link
from trunkline_runtime.tunnel.reach import GROUP_HEADER
from trunkline_runtime.tunnel.serving import Serving

from .registry import Registry
from .sockets import Accepted


class Inner:
    def __init__(self, node: Node, registry: Registry) -> None:
        self._node, self._registry = node, registry
        self._links: dict[Link, Serving] = {}

    @property
    def busy(self) -> bool:
        return any(serving.calls for serving in self._links.values())

    async def serve(self, socket: Accepted) -> None:
        await socket.accept()
        link = Link(socket)
        serving = self._links[link] = Serving(link, self, self._node.settings.max_message)
        self._node.tasks.spawn(link.keep_time())
        try:
            await link.run(serving.take, _refuse)
        finally:
            del self._links[link]
            await serving.close()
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
                "instance": self._node.id,
            }
            for tunnel in self._registry.of(group)
        ]


async def _refuse(notice: Notice) -> None:
    raise Violation("a notice that no service sends")
