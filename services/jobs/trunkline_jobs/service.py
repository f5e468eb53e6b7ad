"""The executor of command and coded servers."""

import logging

from trunkline_common.model.kinds.platform import PlatformServer
from trunkline_common.model.kinds.servers import ServerSpec
from trunkline_common.model.resource import Resource
from trunkline_common.protocol.endpoint import Endpoint
from trunkline_common.service.node import Node, Service
from trunkline_common.store.catalog import BOOKKEEPING
from trunkline_common.store.database import UNAVAILABLE
from trunkline_common.store.packages import drop_unlisted
from trunkline_executor.executor import Executor

from .backend import Backend
from .functions.service import Processes
from .ledger import Ledger
from .local.backend import LocalBackend
from .recipe import Recipes
from .servers import Servers
from .settings import JobsSettings

log = logging.getLogger(__name__)

_STANDALONE = {"jobs_backend": "local"}


class Jobs(Service):
    def __init__(self, node: Node) -> None:
        self._node = node
        self._settings = settings = JobsSettings.load(**_STANDALONE if node.standalone else {})
        recipes = Recipes(node.catalog, node.settings.require_store_keys(), settings, node.settings.max_message)
        self._ledger = Ledger(node, settings)
        self._backend: Backend
        if settings.jobs_backend == "kubernetes":
            from .kubernetes.backend import KubernetesBackend

            pods = KubernetesBackend(node, settings, self._ledger)
            self._backend, self.app = pods, pods.app
        else:
            self._backend = LocalBackend(node, settings, self._ledger)
        self._processes = Processes(node, settings, recipes, self._backend, self._ledger)
        self._servers = Servers(node, recipes, self._backend)
        self._executor = Executor(node, self._resolve)

    def _resolve(self, server: Resource[ServerSpec]) -> Endpoint:
        if isinstance(server.spec, PlatformServer):
            return self._processes.endpoint(server)
        return self._servers.get(server.uid)

    async def start(self) -> None:
        node, ledger = self._node, self._ledger
        await self._backend.start()
        node.presence.holds = lambda: ledger.holds() | self._servers.holds()
        node.presence.is_full = lambda: ledger.full
        node.presence.on_death(self._on_death)
        self._processes.start()
        await self._executor.start()
        node.catalog.watch(self._servers.follow_catalog, ignoring=BOOKKEEPING)
        node.tasks.spawn(self._follow_once_reachable())
        node.tasks.run_forever("job records", ledger.records.run())
        node.tasks.spawn(ledger.records.look_for_orphans())
        node.tasks.every(30, ledger.records.look_for_orphans)
        node.tasks.every(min(self._settings.jobs_retention, 600), self._tidy)

    async def _follow_once_reachable(self) -> None:
        """Warm jobs need tokens, and under `trunkline up` the auth service's port opens last."""
        await self._node.presence.settle(2)
        self._servers.follow_catalog()

    def _on_death(self, instance: str) -> None:
        if instance.startswith(f"{self._node.name}-"):
            self._node.tasks.spawn(self._ledger.records.close_orphans(instance))

    async def _tidy(self) -> None:
        await self._ledger.records.expire(self._settings.jobs_retention)
        await drop_unlisted(self._node.store)
        await self._backend.tidy()

    async def drain(self) -> None:
        self._servers.drain()
        await self._executor.drain()
        await self._processes.drain()

    async def stop(self) -> None:
        await self._executor.stop()
        await self._processes.stop()
        await self._servers.close()
        await self._backend.stop()
        try:
            await self._ledger.records.flush()
        except UNAVAILABLE:
            log.warning("the last jobs' records stay open until another instance closes them")


def build(node: Node) -> Service:
    return Jobs(node)
