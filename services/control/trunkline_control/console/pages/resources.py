"""Listing, editing and deleting the plain kinds of resource."""

from starlette.responses import Response

from trunkline_common.base.errors import Refusal
from trunkline_common.model.kinds.assets import AssetSpec
from trunkline_common.model.resource import Ref

from ... import credentials, operations
from ...problems import NOT_FOUND
from ...scopes import level_of
from ..collections import COLLECTIONS, Collection
from ..editor import Editor, shape_for
from ..forms.shape import label_of
from ..routes import FOLDER, NEW, ORG, Routes
from ..visit import Visit

routes = Routes()


def _everywhere(*endings: str) -> list[str]:
    return [f"{place}/{{collection}}{ending}" for ending in endings for place in (ORG, FOLDER)]


def _collection(visit: Visit) -> Collection:
    found = COLLECTIONS.get(visit.request.path_params["collection"])
    if found is None or found.kind.level != level_of(visit.scope):
        raise Refusal(NOT_FOUND, "The console has no such page.")
    return found


@routes.get(*_everywhere(""))
async def listing(visit: Visit) -> Response:
    collection = _collection(visit)
    rows = [(item.ref, operations.show(visit, item)) for item in visit.resources(collection.kind.spec)]
    may_create = visit.allowed(Ref(collection.kind.name, visit.scope, ""), "Create")
    new = f"{visit.place()}/{collection.key}{NEW}" if may_create else ""
    return visit.render("collection.html", collection=collection, rows=rows, new=new)


@routes.form(*_everywhere(NEW, "/{name}"))
async def edit(visit: Visit) -> Response:
    collection = _collection(visit)
    kind, back = collection.kind, f"{visit.place()}/{collection.key}"
    editor = Editor(visit, Ref(kind.name, visit.scope, visit.name), shape_for(visit, kind.spec))
    if kind.spec is AssetSpec:
        return await _edit_asset(editor, collection, back)
    return await editor.run("editor.html", back, collection=collection)


async def _edit_asset(editor: Editor, collection: Collection, back: str) -> Response:
    """An asset has one value of one type, so the form has tabs where the spec has five fields."""
    types, chosen = editor.shape.fields, editor.visit.asked("type")
    chosen = chosen if chosen in types else next(iter(editor.stored), "secret")
    types[chosen].required, types[chosen].label = True, "Value"
    editor.shape, editor.stored = editor.shape.only(chosen), {}
    links = [(label_of(name), f"?type={name}") for name in types]
    return await editor.run("asset.html", back, collection=collection, types=links, current=f"?type={chosen}")


@routes.post(*_everywhere("/{name}/delete"))
async def delete(visit: Visit) -> Response:
    collection = _collection(visit)
    return await visit.delete(Ref(collection.kind.name, visit.scope, visit.name), f"{visit.place()}/{collection.key}")


@routes.post(ORG + "/users/{name}/revoke")
async def revoke(visit: Visit) -> Response:
    await credentials.revoke_all(visit, visit.caller.org, "user", visit.name)
    return visit.redirect(f"{visit.home}/users", "revoked")
