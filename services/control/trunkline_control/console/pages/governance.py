"""Which clients may connect: the organization's sign-in rules and each tenant's policies."""

from starlette.responses import Response

from trunkline_common.model.kinds.places import OrgSpec, TenantSpec
from trunkline_common.model.resource import Ref, Scope

from ..editor import Editor, shape_for
from ..routes import ORG, TENANT, Routes
from ..visit import Visit

routes = Routes()


@routes.form(ORG + "/governance")
async def organization(visit: Visit) -> Response:
    visit.require(None)
    editor = Editor(visit, Ref("org", Scope(), visit.caller.org), shape_for(visit, OrgSpec))
    return await editor.run("governance.html", f"{visit.home}/governance", tenants=visit.resources(TenantSpec))


@routes.form(TENANT + "/policies")
async def tenant(visit: Visit) -> Response:
    visit.require(None)
    editor = Editor(visit, Ref("tenant", visit.org, visit.scope.tenant), shape_for(visit, TenantSpec))
    return await editor.run("policies.html", f"{visit.home}/governance")


@routes.post(TENANT + "/delete")
async def delete_tenant(visit: Visit) -> Response:
    return await visit.delete(Ref("tenant", visit.org, visit.scope.tenant), f"{visit.home}/folders")
