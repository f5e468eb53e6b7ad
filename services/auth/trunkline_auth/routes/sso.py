"""Signing in through an organization's identity provider. A sealed cookie ties the answer to the browser that asked."""

import secrets
import time

from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from trunkline_common.base.keys import BrokenSeal
from trunkline_common.base.pkce import challenge_of
from trunkline_common.model.kinds.people import IdentityProviderSpec
from trunkline_common.model.resource import Resource, Scope
from trunkline_common.model.secrets import reveal

from ..accounts import admit
from ..browser import local_path, page_routes, redirect, sign_in
from ..context import Auth
from ..endpoints import Params
from ..errors import OAuthError, invalid_request
from ..oidc import Provider

_CALLBACK = "/identity_/sso/callback"
_LIFETIME = 900
_MAX_NEXT = 2400  # what still fits a cookie


class _Attempt(BaseModel):
    org: str
    provider: str
    next: str
    verifier: str = Field(default_factory=lambda: secrets.token_urlsafe(32))
    nonce: str = Field(default_factory=lambda: secrets.token_urlsafe(16))
    expires: float = Field(default_factory=lambda: time.time() + _LIFETIME)


def _cookie(auth: Auth, state: str) -> str:
    """One for each attempt, since an IDE with several servers opens several tabs."""
    return f"{'__Host-' if auth.signin.secure else ''}trunkline_sso_{state}"


async def _provider(auth: Auth, attempt: _Attempt) -> tuple[Resource[IdentityProviderSpec], Provider]:
    await auth.catch_up()
    found = auth.catalog.get(IdentityProviderSpec, Scope(attempt.org), attempt.provider)
    if found is None:
        raise OAuthError("invalid_request", "The organization has no such identity provider.", 404)
    return found, await Provider.discover(auth.node.egress, reveal(found, auth.store_keys))


async def start(auth: Auth, request: Request) -> Response:
    params = Params(request.query_params.multi_items())
    attempt = _Attempt(org=params["org"], provider=params["provider"], next=local_path(params.get("next")))
    if len(attempt.next) > _MAX_NEXT:
        raise invalid_request(f"The client's request is over {_MAX_NEXT} characters. Sign in first, then try it again.")
    _, provider = await _provider(auth, attempt)
    state = secrets.token_hex(16)
    response = redirect(
        provider.metadata.authorization_endpoint,
        response_type="code",
        client_id=provider.spec.client_id,
        redirect_uri=auth.public_url + _CALLBACK,
        scope=" ".join(dict.fromkeys(["openid", *provider.spec.scopes])),
        state=state,
        nonce=attempt.nonce,
        code_challenge=challenge_of(attempt.verifier),
        code_challenge_method="S256",
    )
    sealed = auth.settings.auth_keys.seal_text(attempt.model_dump_json().encode(), f"sso {state}")
    response.set_cookie(_cookie(auth, state), sealed, _LIFETIME, secure=auth.signin.secure, httponly=True)
    return response


async def callback(auth: Auth, request: Request) -> Response:
    params = Params(request.query_params.multi_items())
    state = params["state"]
    try:
        opened = auth.settings.auth_keys.open_text(request.cookies.get(_cookie(auth, state), ""), f"sso {state}")
        attempt = _Attempt.model_validate_json(opened)
    except BrokenSeal:
        attempt = None
    if attempt is None or attempt.expires < time.time():
        raise invalid_request("This sign-in has expired, or began in another browser. Start again.")
    if "error" in params:
        why = params.get("error_description", params["error"])
        raise OAuthError("access_denied", f"The identity provider refused: {why}", 403)
    resource, provider = await _provider(auth, attempt)
    provider.check_origin(params.get("iss"))
    claims = await provider.redeem(params["code"], auth.public_url + _CALLBACK, attempt.verifier, attempt.nonce)
    user = await admit(auth.catalog, resource, claims)
    response = await sign_in(auth, user, f"identityProvider {attempt.provider}", attempt.next)
    response.delete_cookie(_cookie(auth, state), secure=auth.signin.secure, httponly=True)
    return response


def routes(auth: Auth) -> list[Route]:
    return [
        *page_routes(auth, ["GET"], ["/identity_/sso/start"], start),
        *page_routes(auth, ["GET"], [_CALLBACK], callback),
    ]
