"""The web console: server-rendered pages over the same operations as the API."""

from starlette.applications import Starlette
from starlette.responses import RedirectResponse

from trunkline_common.service.node import Node

from ..on_demand import OnDemand
from .settings import ConsoleSettings


def install(app: Starlette, node: Node) -> None:
    app.add_route("/console", lambda _: RedirectResponse("/console/"))
    app.mount("/console", OnDemand(f"{__name__}.app", "build_console", node, ConsoleSettings.load()))
