"""The accounts that the user has connected at upstream services, and those that they could."""

from starlette.responses import Response

from ... import accounts
from ..routes import ORG, Routes
from ..visit import Visit

routes = Routes()


@routes.get(ORG + "/connections")
async def listing(visit: Visit) -> Response:
    return visit.render("my_connections.html", entries=await accounts.list_mine(visit))


@routes.post(ORG + "/connections/{name}/remove")
async def remove(visit: Visit) -> Response:
    await accounts.remove_mine(visit, visit.node.accounts, visit.name)
    return visit.redirect(f"{visit.home}/connections", "deleted")
