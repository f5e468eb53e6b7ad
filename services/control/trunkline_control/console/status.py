"""How each server is doing now, from its spec, the executors' heartbeats and its latest calls. It sends no request."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import sqlalchemy as sa

from trunkline_common.model.kinds.remote import RemoteServer
from trunkline_common.model.kinds.self_hosted import SelfHostedServer
from trunkline_common.model.kinds.servers import ServerSpec, pins_of
from trunkline_common.model.kinds.virtual import VirtualServer
from trunkline_common.model.resource import Ref, Resource, Scope
from trunkline_common.protocol import tunnels
from trunkline_common.service.node import Node
from trunkline_common.store.audit_tables import minutes, to_micros

from ..audit.query import read_page

_LATELY = timedelta(minutes=15)
# The starts of the reasons that are the server's doing, and not the caller's.
_OWN_FAULTS = (
    *("upstream_", "egress_", "asset_", "header_invalid", "package_", "install_", "command_"),
    *("server_exited", "server_silent", "server_cannot_start"),
)


class Status(NamedTuple):
    label: str
    tone: str
    detail: str


async def statuses(node: Node, servers: Sequence[Resource[ServerSpec]]) -> dict[Ref, Status]:
    errors = await _recent_errors(node, {server.ref.scope for server in servers})
    return {server.ref: await _status(node, server, errors) for server in servers}


def members_of(node: Node, server: Resource[ServerSpec]) -> list[Resource[ServerSpec]]:
    slugs = server.spec.members if isinstance(server.spec, VirtualServer) else ()
    return [member for slug in slugs if (member := node.catalog.get(ServerSpec, server.ref.scope, slug))]


async def _status(node: Node, server: Resource[ServerSpec], errors: dict[Ref, int]) -> Status:
    if standing := _standing(node, server):
        return standing
    if sick := [
        each.ref.name for each in members_of(node, server) if (await _status(node, each, errors)).tone == "bad"
    ]:
        return Status("Degraded", "warn", f"The tools of {', '.join(sick)} may be missing.")
    return await _by_calls(node, server.ref, errors.get(server.ref))


def _standing(node: Node, server: Resource[ServerSpec]) -> Status | None:
    spec = server.spec
    if spec.disabled:
        return Status("Disabled", "bad", "Every request is refused.")
    if not any(node.presence.instances(spec.executor)):
        return Status("Unavailable", "bad", f"The {spec.executor} service is not running.")
    if spec.pin_tools and (pins := pins_of(node.catalog, server)) and pins.pending:
        return Status("Needs approval", "warn", "New or changed tools are withheld. They are on the Controls tab.")
    if isinstance(spec, SelfHostedServer):
        return by_tunnels(node, tunnels.runtimes_of(server.uid), "runtime")
    if (
        isinstance(spec, RemoteServer)
        and spec.relay
        and not node.presence.count_tunnels(spec.requires(server, None) or "")
    ):
        return Status("Offline", "bad", f"No agent of the relay {spec.relay} is connected.")
    return None


def by_tunnels(node: Node, group: str, noun: str) -> Status:
    count = node.presence.count_tunnels(group)
    if not count:
        return Status("Offline", "bad", f"No {noun} is connected.")
    return Status("Online", "good", f"{count} {noun}{' is' if count == 1 else 's are'} connected.")


async def _recent_errors(node: Node, folders: set[Scope]) -> dict[Ref, int]:
    """Has an entry for each server that was called lately."""
    keys = (minutes.c.org, minutes.c.tenant, minutes.c.folder, minutes.c.server)
    query = (
        sa.select(*keys, sa.func.sum(minutes.c.errors))
        .where(minutes.c.time >= to_micros(datetime.now(UTC) - _LATELY), sa.tuple_(*keys[:3]).in_(list(folders)))
        .group_by(*keys)
    )
    async with node.store.read() as connection:
        rows = await connection.execute(query)
    return {Ref("server", Scope(*place), name): errors for *place, name, errors in rows}


async def _by_calls(node: Node, server: Ref, errors: int | None) -> Status:
    if errors is None:
        return Status("Idle", "", "No calls in the last 15 minutes.")
    if errors:
        match = {key: [value] for key, value in server.scope._asdict().items()} | {"target": [server.name]}
        for last in (await read_page(node.store, match, [], 1)).items:
            if last.reason and last.reason.startswith(_OWN_FAULTS):
                return Status("Failing", "bad", f"The last call ended with {last.reason}.")
    return Status("Active", "good", "Called in the last 15 minutes.")
