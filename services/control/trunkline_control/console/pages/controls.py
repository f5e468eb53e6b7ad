"""A server's controls: rules, quota, pinned tools and their approval, disabling, and `can-i`."""

from starlette.responses import Response

from trunkline_common.base.errors import Failure
from trunkline_common.model.kinds.servers import ServerSpec
from trunkline_common.model.resource import Ref

from ...controls import pins
from ...controls.decisions import Decision, explain
from ...controls.switch import set_disabled
from ..editor import Editor, shape_for
from ..routes import SERVER, Routes
from ..server_types import CONTROLS
from ..suggestions import principals
from ..visit import Visit

routes = Routes()


@routes.form(SERVER + "/controls")
async def page(visit: Visit) -> Response:
    server = visit.resource(ServerSpec)
    editor = Editor(visit, server.ref, shape_for(visit, type(server.spec)).only(*CONTROLS))
    decision, refusal = _decide(visit, server.ref)
    return await editor.run(
        "controls.html",
        f"{visit.link(server.ref)}/controls",
        server=server,
        review=pins.review(visit, server.ref) if editor.writable else None,
        may_approve=visit.may(pins.PERMISSION),
        principals=principals(visit, "user", "app"),
        decision=decision,
        refusal=refusal,
    )


def _decide(visit: Visit, server: Ref) -> tuple[Decision | None, str]:
    tool, principal = visit.asked("tool").strip(), visit.asked("principal").strip()
    try:
        return explain(visit, server, tool, principal) if tool else None, ""
    except Failure as failure:
        return None, str(failure)


@routes.post(SERVER + "/approve")
async def approve(visit: Visit) -> Response:
    """The form names each definition by its digest, so a change since the page was drawn is not approved."""
    server = Ref("server", visit.scope, visit.name)
    seen = {tool: digest for digest, _, tool in (str(each).partition(" ") for each in visit.form.getlist("tool"))}
    await pins.approve(visit, server, seen)
    return visit.redirect(f"{visit.link(server)}/controls", "approved")


@routes.post(SERVER + "/switch")
async def switch(visit: Visit) -> Response:
    server, disabled = Ref("server", visit.scope, visit.name), bool(visit.entered("disabled"))
    await set_disabled(visit, server, disabled)
    return visit.redirect(visit.link(server), "" if disabled else "enabled")
