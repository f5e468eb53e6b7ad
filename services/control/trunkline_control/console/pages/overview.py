"""The first page: how the servers are doing, for those who may know, and the way to each server for everyone."""

from starlette.responses import Response

from trunkline_common.resources.kinds.servers import ServerSpec

from ..routes import ORG, Routes
from ..status import statuses
from ..usage import PERIODS, usage
from ..visit import Visit

routes = Routes()

_SHOWN = 50


@routes.get(ORG)
async def overview(visit: Visit) -> Response:
    servers = visit.resources(ServerSpec, below=True)
    used = await usage(visit, visit.folders)
    if used:
        servers.sort(key=lambda item: -used.servers[item.ref].total.calls if item.ref in used.servers else 0)
    shown = servers[:_SHOWN]
    context = {"servers": shown, "statuses": await statuses(visit.node, shown), "count": len(servers)}
    return visit.render("overview.html", usage=used, periods=PERIODS, **context)
