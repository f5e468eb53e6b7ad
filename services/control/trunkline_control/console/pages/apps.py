"""External apps and their client secrets. The console makes each secret, so none is ever weak."""

from starlette.responses import Response

from trunkline_common.base.errors import Refusal
from trunkline_common.model.kinds.people import AppSpec
from trunkline_common.model.resource import Ref
from trunkline_common.model.secrets import MASK

from ... import credentials, operations
from ...problems import NOT_FOUND
from ..collections import Collection
from ..editor import Editor, shape_for
from ..routes import NEW, ORG, Routes
from ..visit import Visit

routes = Routes()

APPS = Collection(
    AppSpec.kind,
    "external app",
    "external apps",
    "Register a pipeline, a product such as Copilot Studio, or a desktop client, so that it can get tokens.",
)


def _editor(visit: Visit, name: str) -> Editor:
    return Editor(visit, Ref("app", visit.org, name), shape_for(visit, AppSpec).without("secrets"))


def _render(editor: Editor, secret: str = "") -> Response:
    return editor.render("app.html", collection=APPS, section="apps", back=f"{editor.visit.home}/apps", secret=secret)


@routes.get(ORG + "/apps")
async def listing(visit: Visit) -> Response:
    return visit.render("apps.html", apps=visit.resources(AppSpec), collection=APPS)


@routes.form(ORG + "/apps" + NEW, ORG + "/apps/{name}")
async def edit(visit: Visit) -> Response:
    editor = _editor(visit, visit.name)
    secret = credentials.new_client_secret() if visit.entered("confidential") and not editor.old else ""
    if secret:
        editor.fixed["secrets"] = [secret]
    saved = await editor.save()
    if saved and secret:
        return _render(_editor(visit, saved.ref.name), secret)
    if saved:
        return visit.redirect(visit.link(saved.ref), "saved")
    return _render(editor)


@routes.post(ORG + "/apps/{name}/secrets")
async def change_secret(visit: Visit) -> Response:
    """Fill, replace or (with `remove`) empty one of the app's two secret slots."""
    app, slot = visit.resource(AppSpec), visit.entered("place")
    secrets = [MASK] * len(app.spec.secrets)
    secret = "" if visit.entered("remove") else credentials.new_client_secret()
    # A mask keeps the secret that is stored at the same index, so only the second can be removed.
    if slot not in (("0", "1") if secret else ("1",)) or int(slot) > len(secrets):
        raise Refusal(NOT_FOUND, "The app has no such secret.")
    secrets[int(slot) : int(slot) + 1] = [secret] if secret else []
    await operations.put_resource(visit, app.ref, {"secrets": secrets}, merge=True)
    if not secret:
        return visit.redirect(visit.link(app.ref), "deleted")
    return _render(_editor(visit, app.ref.name), secret)


@routes.post(ORG + "/apps/{name}/revoke")
async def revoke(visit: Visit) -> Response:
    await credentials.revoke_all(visit, visit.caller.org, "app", visit.name)
    return visit.redirect(f"{visit.home}/apps", "revoked")


@routes.post(ORG + "/apps/{name}/delete")
async def delete(visit: Visit) -> Response:
    return await visit.delete(Ref("app", visit.org, visit.name), f"{visit.home}/apps")
