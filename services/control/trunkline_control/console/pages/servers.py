"""A folder's MCP servers: listing, making, showing, changing and deleting them."""

from starlette.responses import Response

from trunkline_common.model.kinds.self_hosted import SelfHostedServer
from trunkline_common.model.kinds.servers import ServerSpec
from trunkline_common.model.resource import Ref
from trunkline_common.protocol import tunnels
from trunkline_runtime.tunnel.reach import describe

from ..editor import Editor, shape_for
from ..routes import FOLDER, NEW, SERVER, Routes
from ..server_types import CONTROLS, creatable
from ..status import members_of, statuses
from ..usage import PERIODS, usage
from ..visit import Visit

routes = Routes()


@routes.get(FOLDER + "/servers")
async def listing(visit: Visit) -> Response:
    servers = visit.resources(ServerSpec)
    new = f"{visit.place()}/servers{NEW}" if visit.may("MCPServers.Create") else ""
    return visit.render("servers.html", servers=servers, statuses=await statuses(visit, servers), new=new)


@routes.form(FOLDER + "/servers" + NEW)
async def create(visit: Visit) -> Response:
    visit.require("MCPServers.Create")
    types, chosen = creatable(), visit.asked("type")
    if chosen not in types:
        return visit.render("server_types.html", types=types)
    shape = shape_for(visit, ServerSpec.types[chosen]).without(*CONTROLS)
    editor = Editor(visit, Ref("server", visit.scope, ""), shape, {"type": chosen})
    return await editor.run("new_server.html", type=chosen, about=types[chosen])


@routes.get(SERVER)
async def show(visit: Visit) -> Response:
    server = visit.resource(ServerSpec)
    runtimes, members = None, members_of(visit.catalog, server)
    if isinstance(server.spec, SelfHostedServer) and visit.may("Runtimes.View"):
        runtimes = await describe(visit.node, tunnels.runtimes_of(server.uid))
    return visit.render(
        "server_overview.html",
        runtimes=runtimes,
        server=server,
        members=members,
        statuses=await statuses(visit, [server, *members]),
        usage=await usage(visit, [visit.scope], server.ref.name),
        periods=PERIODS,
    )


@routes.form(SERVER + "/settings")
async def settings(visit: Visit) -> Response:
    server = visit.resource(ServerSpec)
    reported = ("tools",) if isinstance(server.spec, SelfHostedServer) else ()  # by its runtime
    editor = Editor(visit, server.ref, shape_for(visit, type(server.spec)).without(*CONTROLS, *reported))
    return await editor.run("server_settings.html", f"{visit.link(server.ref)}/settings", server=server)


@routes.post(SERVER + "/delete")
async def delete(visit: Visit) -> Response:
    return await visit.delete(Ref("server", visit.scope, visit.name), f"{visit.place()}/servers")
