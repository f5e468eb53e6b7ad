"""The authorization endpoint: sign-in, the policy, consent, and then a code."""

from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from trunkline_common.identity.tokens import holder_of
from trunkline_common.model.resource import Scope
from trunkline_common.protocol.caller import Caller

from .. import registrations
from ..authorization import Asked, Callback, check_callback, check_request
from ..browser import login_then_here, page_routes, read_form, redirect
from ..context import Auth
from ..endpoints import Params, both
from ..errors import OAuthError
from ..governance import Blocked, enforce, governance_path
from ..grants.authorization_code import new_code
from ..grants.issuing import new_grant

_ADDRESSING = ("client_id", "redirect_uri", "state")


async def authorize(auth: Auth, request: Request) -> Response:
    form = await read_form(auth, request) if request.method == "POST" else None
    await auth.catch_up()
    pairs = request.query_params.multi_items()
    addressing = Params(pair for pair in pairs if pair[0] in _ADDRESSING)
    callback = await check_callback(auth, auth.authority(request), addressing)
    try:
        return await _decide(auth, request, callback, Params(pairs), form)
    except OAuthError as error:
        back = callback.url(error.fields)
        if form is not None or callback.vouched_for:
            return redirect(back)
        return auth.pages.render(request, "error.html", 400, error=error, back=back, host=callback.destination)


async def _decide(
    auth: Auth, request: Request, callback: Callback, params: Params, form: dict[str, str] | None
) -> Response:
    asked, client = check_request(auth, callback, params), callback.client
    org = client.org or (asked.target.tenant.org if asked.target else params.get("org"))
    auth.require_org(org)
    user = await auth.signin.caller(request, org)
    if params.get("prompt") == "none":
        raise OAuthError("consent_required" if user else "login_required", "The user is asked every time.")
    switch = login_then_here(request, org)
    if user is None:
        return redirect(switch)
    try:
        enforce(
            auth, "consent", client, holder_of(auth.catalog, user.org, user.uid, auth.catalog.revision), asked.target
        )
    except Blocked as blocked:
        back = callback.url(blocked.fields | {"error": "access_denied"})
        facts = {"client": client, "user": user, "target": asked.target, "switch": switch, "back": back}
        return auth.pages.render(request, "blocked.html", 403, governance=governance_path(user.org), **facts)
    server = asked.target.server(auth.catalog, user) if asked.target else None
    # Someone else may have signed in from another tab since the page was shown.
    if form is None or form.get("user", user.uid) != user.uid:
        return auth.pages.render(
            request,
            "consent.html",
            client=client,
            publisher=urlsplit(client.id).netloc if "://" in client.id else None,
            user=user,
            switch=switch,
            asked=asked,
            server=server,
            callback=callback,
        )
    return await _answer(auth, callback, asked, user, form.get("decision") == "allow")


async def _answer(auth: Auth, callback: Callback, asked: Asked, user: Caller, allowed: bool) -> Response:
    client, tenant = callback.client, callback.authority.tenant
    grant = new_grant(auth, callback.authority, client, user, asked.scope, asked.target)
    refused = None if allowed else "access_denied"
    auth.audit("consent", tenant or Scope(user.org), user.principal, client.id, target=grant.resource, refused=refused)
    if not allowed:
        raise OAuthError("access_denied", "The user refused.")
    if tenant and client.kind == "mcp":
        await registrations.keep(auth, tenant, client.id)
    return redirect(callback.url({"code": await new_code(auth, grant, callback.uri, asked.challenge)}))


def routes(auth: Auth) -> list[Route]:
    return page_routes(auth, ["GET", "POST"], both("authorize"), authorize)
