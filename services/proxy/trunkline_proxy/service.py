"""The proxy service: an executor for the servers that need no process."""

from trunkline_common.service.node import Node, Service
from trunkline_common.store.catalog import BOOKKEEPING
from trunkline_executor.executor import Executor

from .connections.vault import vault_of
from .servers import Servers

_SWEEP_EVERY = 300
_RETIRED_CHECK_SECONDS = 30


class Proxy(Service):
    def __init__(self, node: Node) -> None:
        node.settings.require_store_keys()
        self._node = node
        self._servers = Servers(node)
        self._executor = Executor(node, self._servers.resolve)

    async def start(self) -> None:
        self._node.presence.holds = self._servers.holds
        self._node.catalog.watch(self._servers.follow_catalog, ignoring=BOOKKEEPING)
        self._node.tasks.every(_RETIRED_CHECK_SECONDS, self._close_retired)
        await self._executor.start()
        self._node.tasks.every(_SWEEP_EVERY, self._node.accounts.sweep)

    async def _close_retired(self) -> None:
        """A changed server's earlier connections are closed once their last calls have ended."""
        self._servers.follow_catalog()

    async def drain(self) -> None:
        self._servers.drain()
        await self._executor.drain()

    async def stop(self) -> None:
        await self._executor.stop()
        await self._servers.close()
        await vault_of(self._node).finish()


def build(node: Node) -> Service:
    return Proxy(node)
