"""The accounts that the user has connected at upstream services, and those that they could."""

from starlette.responses import Response

from ... import accounts
from ..context import PageContext
from ..routes import ORG, Routes

routes = Routes()


@routes.get(ORG + "/connections")
async def listing(ctx: PageContext) -> Response:
    return ctx.render("my_connections.html", entries=await accounts.list_mine(ctx))


@routes.post(ORG + "/connections/{name}/remove")
async def remove(ctx: PageContext) -> Response:
    await accounts.remove_mine(ctx, ctx.node.accounts, ctx.name)
    return ctx.redirect(f"{ctx.home}/connections", "deleted")
