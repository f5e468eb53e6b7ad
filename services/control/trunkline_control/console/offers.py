"""What a user can pick for a platform or virtual server: the folder's own artifacts, as ready-made entries."""

import re
from collections.abc import Iterator

from trunkline_common.model.kinds.connectors import ApiWorkflowSpec, ConnectorSpec
from trunkline_common.model.kinds.processes import ProcessSpec, find_package
from trunkline_common.model.kinds.servers import ServerSpec
from trunkline_common.model.kinds.virtual import VirtualServer

from .forms.shape import Offer, Shape
from .visit import Visit
from .wording import type_label


def offer_members(visit: Visit, members: Shape) -> None:
    servers = [item for item in visit.resources(ServerSpec) if not isinstance(item.spec, VirtualServer)]
    members.offers = [
        Offer(item.ref.name, {}, item.ref.name, type_label(item.spec.type), item.spec.description) for item in servers
    ]


def offer_tools(visit: Visit, tools: Shape) -> None:
    tools.identity = ("process", "apiWorkflow", "activity", "folder")
    tools.offers = []
    taken: set[str] = set()
    for offer in _artifacts(visit):
        stem, star = re.sub(r"[^A-Za-z0-9_-]", "_", offer.title)[: 28 if offer.key else 60], offer.key
        names = (f"{stem}{number if number > 1 else ''}{star}" for number in range(1, len(taken) + 2))
        name = next(name for name in names if name not in taken)
        taken.add(name)
        tools.offers.append(offer._replace(key=name))


def _artifacts(visit: Visit) -> Iterator[Offer]:
    """Each with the ending of its tool's name as its key."""
    catalog = visit.node.catalog
    for process in visit.viewable(ProcessSpec):
        package = find_package(catalog, visit.scope, process.spec.package, process.spec.version)
        if package is None or package.spec.entry_points:  # else it holds only a server
            about = package.spec.description if package else "Its package is not published yet."
            yield Offer("", {"process": process.ref.name}, process.ref.name, "Process", about)
    for flow in visit.viewable(ApiWorkflowSpec):
        yield Offer("", {"apiWorkflow": flow.ref.name}, flow.ref.name, "API workflow", "")
    for connector in visit.viewable(ConnectorSpec):
        name = connector.ref.name
        yield Offer("_*", {"activity": f"{name}.*"}, name, "Connector", "Every activity, each as a tool.")
