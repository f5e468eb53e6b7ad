"""The control service: the management API, the web console and the audit store."""

from functools import partial

from pydantic import Field
from starlette.applications import Starlette
from starlette.routing import Mount

from trunkline_common.base.settings import EnvSettings
from trunkline_common.base.units import Seconds
from trunkline_common.service.node import Node, Service

from . import console, sealing
from .audit import publishing
from .audit import store as audit_store
from .on_demand import OnDemand


class ControlSettings(EnvSettings):
    audit_retention: Seconds = Field(30 * 86400.0, description="How long audit events and their sums are kept.")


class Control(Service):
    def __init__(self, node: Node) -> None:
        node.settings.require_store_keys()
        self._node = node
        self._retention = ControlSettings.load().audit_retention
        self.app = app = Starlette(routes=[Mount("/api/v1", OnDemand(f"{__package__}.api.app", "build_api", node))])
        console.install(app, node)

    async def start(self) -> None:
        node = self._node
        sealer = sealing.Sealer(node.store, node.catalog, node.settings.require_store_keys())
        if node.standalone:
            await sealer.seal()
        else:
            node.tasks.every(sealing.ROUND_SECONDS, lambda: sealer.seal_if_upgraded(node.presence.all_current()))
        await node.bus.take_audit(partial(audit_store.save, node.store))
        node.tasks.every(min(60.0, self._retention), partial(audit_store.expire, node.store, self._retention))
        node.tasks.every(publishing.INTERVAL, self._publish_audit)

    async def _publish_audit(self) -> None:
        if self._node.presence.connected:  # otherwise repeats of each event would pile up in the bus's queue
            await publishing.publish(self._node.store, self._node.bus)


def build(node: Node) -> Service:
    return Control(node)
