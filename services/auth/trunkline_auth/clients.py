"""Who is asking: a command line, an external app, or a client that introduced itself."""

import base64
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import unquote_plus

from starlette.requests import Request

from trunkline_common.identity.discovery import CLI_CLIENT_ID, DEVICE_GRANT
from trunkline_common.model.kinds.people import AppSpec
from trunkline_common.model.resource import Resource, Scope
from trunkline_common.model.secrets import client_secret_matches, reveal

from . import assertions, documents, registrations
from .context import Auth, Authority
from .endpoints import Params
from .errors import OAuthError, invalid_client, invalid_request
from .introduction import Introduction
from .throttling import Guesses

_USER_GRANTS = frozenset({"authorization_code", "refresh_token"})
_UNGUESSABLE, _WRONG_SECRETS = 20, 50
_WRONG = "The client id or secret is wrong. An external app's client id is ORG.APP."


@dataclass(frozen=True)
class Client:
    id: str
    name: str
    kind: Literal["login", "app", "mcp"]
    """The kind of grant that it gets. `mcp` clients are those that the policy `mcp-dynamic-clients` governs."""
    redirect_uris: tuple[str, ...]
    grant_types: frozenset[str]
    org: str | None = None
    secrets: tuple[str, ...] = ()
    """As digests."""
    keys: dict[str, Any] | str | None = None
    """A JWK set or its URL, if it proves itself with a signed assertion."""
    app: Resource[AppSpec] | None = None
    revision: int = 0
    """Of the catalog from which an app's secrets were read. A later revocation ends what they obtain."""

    def require_grant(self, grant_type: str) -> None:
        if grant_type not in self.grant_types:
            needs = "applicationScopes and a secret" if grant_type == "client_credentials" else "userScopes"
            hint = f" An administrator must give the app {needs}." if self.app and grant_type != DEVICE_GRANT else ""
            raise OAuthError("unauthorized_client", f"This client may not use the grant {grant_type}.{hint}")


_COMMAND_LINES = {
    client.id: client
    for client in (
        Client(CLI_CLIENT_ID, "Trunkline CLI", "login", ("http://127.0.0.1/callback",), _USER_GRANTS | {DEVICE_GRANT}),
        Client(
            "36dea5b8-e8bb-423d-8e7b-c808df8f1c00",
            "UiPath CLI",
            "login",
            ("http://localhost/oidc/login",),
            _USER_GRANTS,
        ),
    )
}


async def find_client(auth: Auth, authority: Authority, client_id: str) -> Client:
    tenant = authority.tenant
    if tenant is None and client_id in _COMMAND_LINES:
        return _COMMAND_LINES[client_id]
    if tenant and "://" in client_id:
        return _introduced(client_id, tenant, await documents.fetch(auth, client_id))
    if tenant and client_id.startswith(registrations.ID_PREFIX) and "." not in client_id:
        return _introduced(client_id, tenant, *await registrations.find(auth, tenant, client_id))
    org, _, name = client_id.partition(".")
    app = auth.catalog.get(AppSpec, Scope(org), name)
    if app is None or (tenant and tenant.org != org):
        raise invalid_client(_WRONG)
    spec = reveal(app, auth.store_keys)
    grant_types = _USER_GRANTS if spec.user_scopes else frozenset()
    if spec.has_client_credentials:
        grant_types |= {"client_credentials"}
    name, uris, digests = app.ref.name, tuple(spec.redirect_uris), tuple(spec.secrets)
    return Client(
        f"{org}.{name}", name, "app", uris, grant_types, org, digests, app=app, revision=auth.catalog.revision
    )


def _introduced(client_id: str, tenant: Scope, about: Introduction, secrets: tuple[str, ...] = ()) -> Client:
    keys = (about.jwks or about.jwks_uri) if about.token_endpoint_auth_method == "private_key_jwt" else None
    grant_types = _USER_GRANTS.intersection(about.grant_types)
    return Client(
        client_id, about.client_name, "mcp", tuple(about.redirect_uris), grant_types, tenant.org, secrets, keys
    )


async def authenticate(auth: Auth, authority: Authority, request: Request, params: Params) -> Client:
    """The client behind a request to a token endpoint (RFC 6749, 2.3)."""
    client_id, secrets = _credentials(request, params)
    client = await find_client(auth, authority, client_id)
    if client.keys:
        await assertions.verify(auth, authority, client.id, client.keys, params)
        return client
    if client.secrets or (secrets and client.app):
        await _check_secret(auth, client, secrets)
    return client


async def _check_secret(auth: Auth, client: Client, secrets: set[str]) -> None:
    """Only a secret short enough to guess is throttled, so nobody can lock out an app that has a long one."""
    right = any(client_secret_matches(stored, given) for stored in client.secrets for given in secrets)
    if client.app and any(len(secret) < _UNGUESSABLE for secret in secrets):
        guesses = Guesses(auth, f"secret {client.id}", _WRONG_SECRETS)
        async with guesses.turn():
            if not right:
                await guesses.miss()
    if not right:
        auth.audit("token", Scope(client.org or ""), client_id=client.id, refused="invalid_client")
        raise invalid_client(_WRONG)


def _credentials(request: Request, params: Params) -> tuple[str, set[str]]:
    scheme, _, encoded = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "basic":
        client_id = params.get("client_id") or assertions.subject(params)
        if not client_id:
            raise invalid_client("Name the client with client_id, or with HTTP Basic.")
        return client_id, {params["client_secret"]} if "client_secret" in params else set()
    try:
        name, _, secret = base64.b64decode(encoded).decode().partition(":")
    except ValueError:
        raise invalid_client("The Basic credentials are not base64 of ID:SECRET.") from None
    client_id = unquote_plus(name)
    if params.get("client_id", client_id) != client_id:
        raise invalid_request("client_id differs from the one in the Authorization header.")
    # The RFC has the secret form-encoded first; curl and most libraries send it as it is.
    return client_id, {secret, unquote_plus(secret)} - {""}
