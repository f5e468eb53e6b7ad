"""Tokens that other services order: a job's robot token, personal access tokens, and the console's."""

from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from trunkline_common.base import clock
from trunkline_common.base.keys import BrokenSeal
from trunkline_common.identity.minting import MINT_PATH, ORDER_CONTEXT, TOKEN_CONTEXT, MintRequest
from trunkline_common.identity.tokens import AUDIENCES, holder_of

from ..context import Auth
from ..endpoints import json_routes, read_body
from ..errors import OAuthError
from ..signing import claims_of


async def mint(auth: Auth, request: Request) -> Response:
    keys = auth.store_keys
    try:
        order = MintRequest.model_validate_json(keys.open(await read_body(request), ORDER_CONTEXT))
    except BrokenSeal:
        raise OAuthError("access_denied", "Only the platform's own services may use this path.", 403) from None
    if order.valid_until < clock.now():
        raise OAuthError("access_denied", "The order has expired.", 403)
    await auth.catalog.reach(order.revision)
    claims: dict[str, Any] = {"sub": order.sid, "sub_type": "robot", "tenant": order.tenant, "folder": order.folder}
    if order.scheme == "robot":
        claims["starter"] = order.starter
    else:
        user = holder_of(auth.catalog, order.org, order.user or "", order.revision)
        claims = claims_of(user) | {"scope": order.scope, "attended": order.scheme == "identity"}
    claims |= {"sid": order.sid, "rev": order.revision}
    token = await auth.signer.sign(order.org, AUDIENCES[order.scheme], order.lifetime, **claims)
    return Response(keys.seal(token.encode(), TOKEN_CONTEXT), media_type="application/octet-stream")


def routes(auth: Auth) -> list[Route]:
    return json_routes(auth, "POST", [MINT_PATH], mint)
