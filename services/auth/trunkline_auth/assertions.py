"""Client authentication by a signed assertion (`private_key_jwt`, RFC 7523), for clients with a metadata document."""

import time
from typing import Any

import jwt

from .context import Auth, Authority
from .endpoints import Params
from .errors import invalid_client
from .foreign import verify_foreign
from .outbound import FetchError, fetch_json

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
    try:
        if isinstance(keys, str):
            if not keys.startswith("https://"):
                raise FetchError("must be served over https")
            keys = (await fetch_json(auth.node.egress, keys, 64)).data
        claims = verify_foreign(params["client_assertion"], keys, client_id, audiences)
    except FetchError as error:
        raise invalid_client(f"The client's key set {error}.") from None
    except ValueError as error:
        raise invalid_client(f"The client assertion is refused: {error}.") from None
    remaining = float(claims["exp"]) - time.time()
    if claims["sub"] != client_id or "jti" not in claims or remaining > _MAX_LIFETIME:
        raise invalid_client("The client assertion needs the client id as sub, a jti, and an exp within an hour.")
    if not await auth.records("assertion").add(f"{client_id} {claims['jti']}", {}, remaining + 120):
        raise invalid_client("The client assertion has been used. Sign a new one for each request.")
