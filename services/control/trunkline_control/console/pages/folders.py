"""Tenants and folders: finding, making and deleting them."""

from starlette.responses import Response

from trunkline_common.model.kinds.places import FolderSpec, TenantSpec
from trunkline_common.model.kinds.servers import ServerSpec
from trunkline_common.model.resource import Ref, Scope

from ...scopes import container_of
from ..editor import Editor, shape_for
from ..routes import FOLDER, NEW, ORG, TENANT, Routes
from ..visit import Visit

routes = Routes()


@routes.get(ORG + "/folders")
async def listing(visit: Visit) -> Response:
    tenants: dict[Scope, list[tuple[Scope, int]]] = {}
    if visit.is_admin:
        tenants = {tenant.ref.inside: [] for tenant in visit.resources(TenantSpec)}
    for folder in visit.folders:
        servers = len(visit.catalog.all(ServerSpec, folder))
        tenants.setdefault(folder._replace(folder=""), []).append((folder, servers))
    return visit.render("folders.html", tenants=tenants)


@routes.form(ORG + "/tenants" + NEW)
async def create_tenant(visit: Visit) -> Response:
    editor = Editor(visit, Ref("tenant", visit.org, ""), shape_for(visit, TenantSpec).only("policies"))
    return await editor.run("new_place.html", f"{visit.home}/folders")


@routes.form(TENANT + NEW, FOLDER + NEW)
async def create_folder(visit: Visit) -> Response:
    editor = Editor(visit, Ref("folder", visit.scope, ""), shape_for(visit, FolderSpec))
    if saved := await editor.save():
        return visit.redirect(f"{visit.place(saved.ref.inside)}/servers", "created")
    return editor.render("new_place.html", back=f"{visit.home}/folders")


@routes.get(FOLDER)
async def open_folder(visit: Visit) -> Response:
    return visit.redirect(f"{visit.place()}/servers")


@routes.form(FOLDER + "/settings")
async def settings(visit: Visit) -> Response:
    editor = Editor(visit, container_of(visit.scope), shape_for(visit, FolderSpec))
    if await editor.save():
        return visit.redirect(f"{visit.place()}/settings", "saved")
    return editor.render("folder_settings.html")


@routes.post(FOLDER + "/delete")
async def delete(visit: Visit) -> Response:
    return await visit.delete(container_of(visit.scope), f"{visit.home}/folders")
