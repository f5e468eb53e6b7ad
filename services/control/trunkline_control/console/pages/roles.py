"""Who holds which role in a folder."""

from starlette.responses import Response

from trunkline_common.model.kinds.roles import ROLES, RoleSpec
from trunkline_common.model.resource import Ref

from ... import operations
from ...problems import Invalid
from ..context import PageContext
from ..routes import FOLDER, Routes
from ..suggestions import principals

routes = Routes()

_MEANINGS = {
    "Automation User": "Calls the folder's servers.",
    "Automation Developer": "Calls, makes and changes servers, processes and assets, and reads job logs.",
    "Folder Administrator": "Manages everything, roles too, and reads the audit trail. Cannot start jobs.",
}


@routes.form(FOLDER + "/roles")
async def roles(ctx: PageContext) -> Response:
    ctx.require("Roles.Edit" if ctx.posted else "Roles.View")
    error = ""
    if ctx.posted:
        try:
            await _change(ctx)
            return ctx.redirect(f"{ctx.scope_url()}/roles", "saved")
        except Invalid as invalid:
            error = invalid.problems[0].text
    held = [
        (member, role.ref)
        for place in ctx.scope.folders_upward()
        if ctx.may("Roles.View", place)
        for role in ctx.resources(RoleSpec, place)
        for member in role.spec.members
    ]
    meanings = {role: _MEANINGS.get(role, "") for role in ROLES}
    context = {"held": sorted(held), "meanings": meanings, "principals": principals(ctx), "error": error}
    return ctx.render("roles.html", 422 if error else 200, **context)


async def _change(ctx: PageContext) -> None:
    member = ctx.form_text("member").casefold()
    member = member if ":" in member else f"user:{member}"
    ref = Ref(RoleSpec.kind.name, ctx.scope, ctx.form_text("role"))
    role = ctx.catalog.get(RoleSpec, ref.scope, ref.name)
    members = [other for other in (role.spec.members if role else ()) if other != member]
    if not ctx.form_text("remove"):
        members.append(member)
    read_at = role.revision if role else 0  # or a member whom someone removes meanwhile would be put back
    await operations.put_resource(ctx, ref, {"members": members}, read_at=read_at)
