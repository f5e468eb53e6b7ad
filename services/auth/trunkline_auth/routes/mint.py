"""Tokens that other services request: a job's robot token, personal access tokens, and the console's."""

from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from trunkline_common.base import clock
from trunkline_common.base.keys import BrokenSeal
from trunkline_common.identity.minting import REQUEST_CONTEXT, TOKEN_CONTEXT, MintRequest
from trunkline_common.identity.tokens import AUDIENCES, holder_of

from ..context import Auth
from ..endpoints import read_body
from ..errors import OAuthError
from ..signing import claims_of


async def mint(auth: Auth, request: Request) -> Response:
    keys = auth.store_keys
    try:
        wanted = MintRequest.model_validate_json(keys.open(await read_body(request), REQUEST_CONTEXT))
    except BrokenSeal:
        raise OAuthError("access_denied", "Only the platform's own services may use this path.", 403) from None
    if wanted.valid_until < clock.now():
        raise OAuthError("access_denied", "The order has expired.", 403)
    await auth.catalog.reach(wanted.revision)
    claims: dict[str, Any] = {"sub": wanted.sid, "sub_type": "robot", "tenant": wanted.tenant, "folder": wanted.folder}
    if wanted.scheme == "robot":
        claims["starter"] = wanted.starter
    else:
        user = holder_of(auth.catalog, wanted.org, wanted.user or "", wanted.revision)
        claims = claims_of(user) | {"scope": wanted.scope, "attended": wanted.scheme == "identity"}
    claims |= {"sid": wanted.sid, "rev": wanted.revision}
    token = await auth.signer.sign(wanted.org, AUDIENCES[wanted.scheme], wanted.lifetime, **claims)
    return Response(keys.seal(token.encode(), TOKEN_CONTEXT), media_type="application/octet-stream")
