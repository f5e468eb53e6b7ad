"""External apps and their client secrets. The console makes each secret, so none is ever weak."""

from starlette.responses import Response

from trunkline_common.base.errors import Refusal
from trunkline_common.model.kinds.principals import AppSpec
from trunkline_common.model.resource import Ref
from trunkline_common.model.secrets import MASK

from ... import credentials, operations
from ...problems import NOT_FOUND
from ..collections import Collection
from ..context import PageContext
from ..editor import Editor, form_for
from ..routes import NEW, ORG, Routes

routes = Routes()

APPS = Collection(
    AppSpec.kind,
    "external app",
    "external apps",
    "Register a pipeline, a product such as Copilot Studio, or a desktop client, so that it can get tokens.",
)


def _editor(ctx: PageContext, name: str) -> Editor:
    return Editor(ctx, Ref("app", ctx.org, name), form_for(ctx, AppSpec).without("secrets"))


def _render(editor: Editor, secret: str = "") -> Response:
    return editor.render("app.html", collection=APPS, section="apps", back=f"{editor.ctx.home}/apps", secret=secret)


@routes.get(ORG + "/apps")
async def listing(ctx: PageContext) -> Response:
    return ctx.render("apps.html", apps=ctx.resources(AppSpec), collection=APPS)


@routes.form(ORG + "/apps" + NEW, ORG + "/apps/{name}")
async def edit(ctx: PageContext) -> Response:
    editor = _editor(ctx, ctx.name)
    secret = credentials.new_client_secret() if ctx.form_text("confidential") and not editor.old else ""
    if secret:
        editor.fixed["secrets"] = [secret]
    saved = await editor.save()
    if saved and secret:
        return _render(_editor(ctx, saved.ref.name), secret)
    if saved:
        return ctx.redirect(ctx.link(saved.ref), "saved")
    return _render(editor)


@routes.post(ORG + "/apps/{name}/secrets")
async def change_secret(ctx: PageContext) -> Response:
    """Fill, replace or (with `remove`) empty one of the app's two secret slots."""
    app, slot = ctx.resource(AppSpec), ctx.form_text("place")
    secrets = [MASK] * len(app.spec.secrets)
    secret = "" if ctx.form_text("remove") else credentials.new_client_secret()
    # A mask keeps the secret that is stored at the same index, so only the second can be removed.
    if slot not in (("0", "1") if secret else ("1",)) or int(slot) > len(secrets):
        raise Refusal(NOT_FOUND, "The app has no such secret.")
    secrets[int(slot) : int(slot) + 1] = [secret] if secret else []
    await operations.put_resource(ctx, app.ref, {"secrets": secrets}, merge=True)
    if not secret:
        return ctx.redirect(ctx.link(app.ref), "deleted")
    return _render(_editor(ctx, app.ref.name), secret)


@routes.post(ORG + "/apps/{name}/revoke")
async def revoke(ctx: PageContext) -> Response:
    await credentials.revoke_all(ctx, ctx.caller.org, "app", ctx.name)
    return ctx.redirect(f"{ctx.home}/apps", "revoked")


@routes.post(ORG + "/apps/{name}/delete")
async def delete(ctx: PageContext) -> Response:
    return await ctx.delete(Ref("app", ctx.org, ctx.name), f"{ctx.home}/apps")
