"""Our side of OpenID Connect's code flow, as the client of an organization's identity provider."""

import base64
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import quote

from pydantic import BaseModel, ValidationError

from trunkline_common.egress import Egress
from trunkline_common.resources.kinds.people import IdentityProviderSpec

from .errors import OAuthError
from .foreign import verify_foreign
from .outbound import FetchError, fetch_json

_MAX_KIB = 256
_PATIENCE = 30  # a provider that has just started can take many seconds over its first answers


class _Metadata(BaseModel):
    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    jwks_uri: str
    userinfo_endpoint: str | None = None
    token_endpoint_auth_methods_supported: list[str] = ["client_secret_basic"]
    authorization_response_iss_parameter_supported: bool = False


def _fault(text: str) -> OAuthError:
    return OAuthError("server_error", f"The identity provider's {text}.", 502)


async def _fetch(egress: Egress, what: str, url: str, **options: Any) -> dict[str, Any]:
    try:
        return (await fetch_json(egress, url, _MAX_KIB, _PATIENCE, **options)).data
    except FetchError as error:
        advice = ". Check clientId and clientSecret" if "form" in options and "status 4" in str(error) else ""
        raise _fault(f"{what} {error}{advice}") from None


def claim_at(claims: dict[str, Any], name: str) -> Any:
    """A claim by its name, or else by a dotted path such as `realm_access.roles`."""
    outer, _, inner = name.partition(".")
    if name not in claims and isinstance(claims.get(outer), dict):
        return claim_at(claims[outer], inner)
    return claims.get(name)


@dataclass(frozen=True)
class Provider:
    egress: Egress
    spec: IdentityProviderSpec
    metadata: _Metadata

    @classmethod
    async def discover(cls, egress: Egress, spec: IdentityProviderSpec) -> Self:
        url = spec.issuer.rstrip("/") + "/.well-known/openid-configuration"
        try:
            metadata = _Metadata.model_validate(await _fetch(egress, "discovery document", url))
        except ValidationError as error:
            raise _fault(f"discovery document has no usable {error.errors()[0]['loc'][0]}") from None
        if not spec.is_issuer(metadata.issuer):
            raise _fault(f"discovery document names the issuer {metadata.issuer}, which is not the configured one")
        return cls(egress, spec, metadata)

    def check_origin(self, named_issuer: str | None) -> None:
        """All providers share one callback, so a response must not pass as another's (RFC 9207)."""
        expected = named_issuer is not None or self.metadata.authorization_response_iss_parameter_supported
        if expected and named_issuer != self.metadata.issuer:
            raise _fault("response does not name it as the issuer")

    async def redeem(self, code: str, redirect_uri: str, verifier: str, nonce: str) -> dict[str, Any]:
        """The user's verified claims."""
        grant = {"grant_type": "authorization_code", "code": code, "redirect_uri": redirect_uri}
        tokens = await self._post(grant | {"code_verifier": verifier})
        keys = await _fetch(self.egress, "key set", self.metadata.jwks_uri)
        client_id = self.spec.client_id
        try:
            claims = verify_foreign(str(tokens.get("id_token")), keys, self.metadata.issuer, [client_id])
        except ValueError as error:
            raise _fault(f"ID token is refused: {error}") from None
        if claims.get("nonce") != nonce or claims.get("azp", client_id) != client_id:
            raise _fault("ID token belongs to another sign-in")
        wanted = ["email", self.spec.groups_claim or "sub"]
        if self.metadata.userinfo_endpoint and any(claim_at(claims, name) is None for name in wanted):
            bearer = {"Authorization": f"Bearer {tokens.get('access_token')}"}
            more = await _fetch(self.egress, "user info", self.metadata.userinfo_endpoint, headers=bearer)
            if more.get("sub") != claims["sub"]:
                raise _fault("user info is about someone else")
            if "email" in claims:  # what vouches for an address must come with that address
                more.pop("email_verified", None)
            claims = more | claims
        return claims

    async def _post(self, form: dict[str, str]) -> dict[str, Any]:
        client_id, secret, headers = self.spec.client_id, self.spec.client_secret, {}
        if secret and "client_secret_post" not in self.metadata.token_endpoint_auth_methods_supported:
            pair = f"{quote(client_id, safe='')}:{quote(secret, safe='')}"
            headers["Authorization"] = "Basic " + base64.b64encode(pair.encode()).decode()
        else:
            form = form | {"client_id": client_id} | ({"client_secret": secret} if secret else {})
        return await _fetch(self.egress, "token endpoint", self.metadata.token_endpoint, form=form, headers=headers)
