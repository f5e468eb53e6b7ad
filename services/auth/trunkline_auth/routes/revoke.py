"""Token revocation (RFC 7009). Either of a grant's tokens ends the whole grant."""

import jwt
from starlette.requests import Request
from starlette.responses import Response

from trunkline_common.base.errors import Failure
from trunkline_common.identity.revocation import TICKET_LIFETIME, revoke, revoke_grant
from trunkline_common.model.resource import Scope
from trunkline_common.model.unreadable import UnreadableRow
from trunkline_common.store.grants import find, grants

from ..clients.authentication import authenticate
from ..clients.lookup import OAuthClient
from ..context import Auth, auth_event
from ..endpoints import read_params, reply
from ..errors import invalid_grant
from ..grants.issuing import grant_event, open_refresh_token


async def revoke_token(auth: Auth, request: Request) -> Response:
    params = await read_params(request)
    await auth.sync_catalog()
    client = await authenticate(auth, auth.authority(request), request, params)
    if opened := open_refresh_token(auth, params["token"]):
        await _end_grant(auth, client, opened[0])
        return reply({})
    try:
        caller = await auth.verifier.verify(params["token"])
    except UnreadableRow:
        raise  # the token will work again once the row is repaired
    except Failure:
        return reply({})  # an invalid token is not an error (RFC 7009, 2.2)
    claims = jwt.decode(params["token"], options={"verify_signature": False})
    _require_own(client, caller.client_id)
    if not await _end_grant(auth, client, claims.get("sid", "")):
        event = auth_event("revoke", Scope(caller.org), caller.principal, client.id)
        await revoke(auth.catalog, caller.org, claims["jti"], claims["exp"] + TICKET_LIFETIME, event)
    return reply({})


def _require_own(client: OAuthClient, owner: str | None) -> None:
    if owner != client.id:
        raise invalid_grant("The token was issued to another client.")


async def _end_grant(auth: Auth, client: OAuthClient, grant_id: str) -> bool:
    async with auth.store.read() as connection:
        found = await find(connection, grants.c.id == grant_id)
    for grant in found:
        _require_own(client, grant.client_id)
        await revoke_grant(auth.catalog, grant, grant_event(grant, "revoke"))
    return bool(found)
