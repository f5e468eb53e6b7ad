"""An authorization request (RFC 6749, 4.1.1), checked in two steps: first its redirect URI, then the rest."""

import re
from dataclasses import dataclass
from urllib.parse import urlencode, urlsplit

from trunkline_common.model.redirect_uris import callback_problem, is_loopback, is_registered
from trunkline_common.model.resource import Scope

from . import scopes
from .browser import with_query
from .clients.lookup import OAuthClient, find_client
from .context import Auth, Authority
from .endpoints import OAuthParams
from .errors import OAuthError, invalid_request
from .targets import TargetResource, choose_target


@dataclass(frozen=True)
class Callback:
    """A redirect URI that has passed every check. Nothing is sent to any other."""

    authority: Authority
    client: OAuthClient
    uri: str
    state: str | None
    is_local: bool
    trusted: bool
    """Whether errors go there without a click. Allowing any URI would be an open redirect (RFC 9700, 4.11)."""

    @property
    def destination(self) -> str:
        url = urlsplit(self.uri)
        return url.netloc if url.scheme in ("http", "https") else f"{url.scheme}://{url.netloc}"

    def url(self, fields: dict[str, str]) -> str:
        """Every response names its issuer (RFC 9207)."""
        state = {"state": self.state} if self.state else {}
        return with_query(self.uri, urlencode(fields | state | {"iss": self.authority.issuer}))


@dataclass(frozen=True)
class AuthorizationRequest:
    scope: str
    challenge: str | None
    target: TargetResource | None


async def check_callback(auth: Auth, authority: Authority, params: OAuthParams) -> Callback:
    client = await find_client(auth, authority, params["client_id"])
    if not client.redirect_uris:
        raise OAuthError("unauthorized_client", "An administrator must give this app redirectUris and userScopes.")
    sole = client.redirect_uris[0] if len(client.redirect_uris) == 1 else None
    uri = params.get("redirect_uri", sole) or params["redirect_uri"]
    if not is_registered(uri, client.redirect_uris):
        raise invalid_request(f"The redirect URI {uri[:300]} is not one of those that the client registered.")
    org = auth.org(client.org or "")
    if problem := callback_problem(uri, org.callback_domains, org.callback_schemes):
        raise invalid_request(f"The redirect URI {uri[:300]} {problem}.")
    is_local = urlsplit(uri).scheme != "https" or is_loopback(uri)
    trusted = client.kind != "mcp" or bool(org.callback_domains) or is_local
    return Callback(authority, client, uri, params.get("state"), is_local, trusted)


def check_request(auth: Auth, callback: Callback, params: OAuthParams) -> AuthorizationRequest:
    client = callback.client
    if params["response_type"] != "code":
        raise OAuthError("unsupported_response_type", "response_type must be code.")
    if params.get("response_mode", "query") != "query":
        raise invalid_request("response_mode must be query.")
    client.require_grant("authorization_code")
    within = callback.authority.tenant or Scope(client.org or "")
    target = choose_target(auth.public_url, params.get("resource"), within)
    return AuthorizationRequest(scopes.for_user(client, params.get("scope", "")), _challenge(client, params), target)


def _challenge(client: OAuthClient, params: OAuthParams) -> str | None:
    """Only a confidential external app may do without PKCE; some products that use them cannot send it."""
    if "code_challenge" not in params and client.app and client.secrets:
        return None
    if "code_challenge" not in params or params.get("code_challenge_method") != "S256":
        raise invalid_request("Use PKCE: send code_challenge, with code_challenge_method S256.")
    if not re.fullmatch(r"[A-Za-z0-9_-]{43}", params["code_challenge"]):
        raise invalid_request("code_challenge must be the unpadded base64url of a SHA-256 digest.")
    return params["code_challenge"]
