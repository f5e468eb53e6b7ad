"""The proxy service: an executor whose endpoints are HTTP servers."""

from typing import cast

from trunkline_common.calls.executor import Executor
from trunkline_common.mcp.endpoint import Endpoint
from trunkline_common.node import Node, Service
from trunkline_common.resources.base import Resource
from trunkline_common.resources.kinds.remote import RemoteServer
from trunkline_common.resources.kinds.servers import ServerSpec

from .remote import remote_endpoint


class Proxy(Service):
    def __init__(self, node: Node) -> None:
        node.settings.require_store_keys()
        self._node = node
        self._endpoints: dict[str, tuple[int, Endpoint]] = {}
        self._executor = Executor(node, self._resolve)

    async def start(self) -> None:
        self._node.catalog.watch(self._forget_deleted)
        await self._executor.start()

    async def drain(self) -> None:
        await self._executor.drain()

    async def stop(self) -> None:
        await self._executor.stop()

    def _resolve(self, server: Resource[ServerSpec]) -> Endpoint:
        known = self._endpoints.get(server.uid)
        if known is None or known[0] != server.revision:
            endpoint = remote_endpoint(self._node, cast("Resource[RemoteServer]", server))
            known = self._endpoints[server.uid] = (server.revision, endpoint)
        return known[1]

    def _forget_deleted(self) -> None:
        for uid in [uid for uid in self._endpoints if self._node.catalog.by_uid(ServerSpec, uid) is None]:
            del self._endpoints[uid]


def build(node: Node) -> Service:
    return Proxy(node)
