"""Client authentication by a signed assertion (`private_key_jwt`, RFC 7523), for clients with a metadata document."""

import time
from typing import Any

import jwt

from . import documents
from .context import Auth, Authority
from .endpoints import Params
from .errors import invalid_client
from .foreign import verify_foreign

_TYPE = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
_MAX_LIFETIME = 3600


def subject(params: Params) -> str | None:
    """The client that an assertion claims to come from."""
    try:
        return str(jwt.decode(params.get("client_assertion", ""), options={"verify_signature": False}).get("sub", ""))
    except jwt.InvalidTokenError:
        return None


async def verify(auth: Auth, authority: Authority, client_id: str, keys: dict[str, Any] | str, params: Params) -> None:
    if params.get("client_assertion_type") != _TYPE or "client_assertion" not in params:
        raise invalid_client(f"This client must send client_assertion, with client_assertion_type {_TYPE}.")
    audiences = [authority.issuer, f"{authority.issuer}/oauth/token", f"{authority.issuer}/oauth/revoke"]
    if isinstance(keys, str):
        keys = await documents.key_set(auth, keys)
    try:
        claims = verify_foreign(params["client_assertion"], keys, client_id, audiences)
    except ValueError as error:
        raise invalid_client(f"The client assertion is refused: {error}.") from None
    expires = int(claims["exp"])
    if claims["sub"] != client_id or "jti" not in claims or expires > time.time() + _MAX_LIFETIME:
        raise invalid_client("The client assertion needs the client id as sub, a jti, and an exp within an hour.")
    if not await auth.records("assertion").add(f"{client_id} {claims['jti']}", {}, expires - time.time() + 120):
        raise invalid_client("The client assertion has been used. Sign a new one for each request.")
