"""The sign-in page."""

from functools import partial
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import Response

from trunkline_common.identity.tokens import principal_of
from trunkline_common.model.kinds.containers import OrgSpec
from trunkline_common.model.kinds.principals import IdentityProviderSpec, UserSpec
from trunkline_common.model.resource import Scope

from ..browser import local_path, read_form, sign_in
from ..context import Auth, auth_event
from ..errors import OAuthError
from ..signin.passwords import PasswordChecker
from ..throttling import address_of, sender_of


def _organization(auth: Auth, typed: str) -> str | None:
    names = [org.ref.name for org in auth.catalog.all(OrgSpec, Scope())]
    if typed and typed not in names:
        names = [name for name in names if name.casefold() == typed.casefold()]
    return typed if typed in names else names[0] if len(names) == 1 else None


async def login(passwords: PasswordChecker, auth: Auth, request: Request) -> Response:
    # Read the body before the policy: a client can delay its body until after passwords are turned off.
    form = await read_form(auth, request)
    await auth.sync_catalog()
    next_path = local_path(request.query_params.get("next"))
    typed = request.query_params.get("org", "").strip()
    org = _organization(auth, typed)
    if org is None:
        return auth.pages.render(request, "organization.html", 404 if typed else 200, typed=typed, next=next_path)
    providers = {
        provider.ref.name: "/identity_/sso/start?"
        + urlencode({"org": org, "provider": provider.ref.name, "next": next_path})
        for provider in auth.catalog.below(IdentityProviderSpec, Scope(org))  # `below` skips unreadable rows
    }
    allowed = auth.org(org).password_login
    page = partial(auth.pages.render, request, "login.html", org=org, providers=providers, password_login=allowed)
    if form is None:
        return page(200, username="", problem="")
    name = form.get("username", "").strip()
    if not allowed:
        return page(403, username=name, problem="This organization does not allow signing in with a password.")
    try:
        password = form.get("password", "")
        user = await passwords.check(org, name, password, address_of(auth, request), sender_of(auth, request))
    except OAuthError as error:
        response = page(error.status, username=name, problem=str(error))
        response.headers.update(error.headers)
        return response
    if user is None:
        # An unknown name is left out of the record: it may be a password typed into the wrong field.
        known = auth.catalog.get(UserSpec, Scope(org), name)
        principal = principal_of(known) if known else ""
        auth.audit(auth_event("signin", Scope(org), principal, target="password", refused="credentials"))
        return page(400, username=name, problem="The user name or password is wrong.")
    return await sign_in(auth, user, "password", next_path)
