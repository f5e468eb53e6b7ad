"""Who holds which role in a folder."""

from starlette.responses import Response

from trunkline_common.model.kinds.roles import ROLES, RoleSpec
from trunkline_common.model.resource import Ref

from ... import operations
from ...problems import Invalid
from ..routes import FOLDER, Routes
from ..suggestions import principals
from ..visit import Visit

routes = Routes()

_MEANINGS = {
    "Automation User": "Calls the folder's servers.",
    "Automation Developer": "Calls, makes and changes servers, processes and assets, and reads job logs.",
    "Folder Administrator": "Manages everything, roles too, and reads the audit trail. Cannot start jobs.",
}


@routes.form(FOLDER + "/roles")
async def roles(visit: Visit) -> Response:
    visit.require("Roles.Edit" if visit.posted else "Roles.View")
    error = ""
    if visit.posted:
        try:
            await _change(visit)
            return visit.redirect(f"{visit.place()}/roles", "saved")
        except Invalid as invalid:
            error = invalid.problems[0].text
    held = [
        (member, role.ref)
        for place in visit.scope.folders_upward()
        if visit.may("Roles.View", place)
        for role in visit.resources(RoleSpec, place)
        for member in role.spec.members
    ]
    meanings = {role: _MEANINGS.get(role, "") for role in ROLES}
    context = {"held": sorted(held), "meanings": meanings, "principals": principals(visit), "error": error}
    return visit.render("roles.html", 422 if error else 200, **context)


async def _change(visit: Visit) -> None:
    member = visit.entered("member").casefold()
    member = member if ":" in member else f"user:{member}"
    ref = Ref(RoleSpec.kind.name, visit.scope, visit.entered("role"))
    role = visit.catalog.get(RoleSpec, ref.scope, ref.name)
    members = [other for other in (role.spec.members if role else ()) if other != member]
    if not visit.entered("remove"):
        members.append(member)
    read_at = role.revision if role else 0  # or a member whom someone removes meanwhile would be put back
    await operations.put_resource(visit, ref, {"members": members}, read_at=read_at)
