"""The token endpoint (RFC 6749, 3.2)."""

from starlette.requests import Request
from starlette.responses import Response

from ..clients.authentication import authenticate
from ..context import Auth
from ..endpoints import read_params, reply
from ..errors import OAuthError
from ..grants import HANDLERS
from ..grants.issuing import TokenRequest


async def token(auth: Auth, request: Request) -> Response:
    params = await read_params(request)
    grant_type = params["grant_type"]
    if grant_type not in HANDLERS:
        raise OAuthError("unsupported_grant_type", f"grant_type must be one of {', '.join(HANDLERS)}.")
    await auth.sync_catalog()
    authority = auth.authority(request)
    client = await authenticate(auth, authority, request, params)
    client.require_grant(grant_type)
    return reply(await HANDLERS[grant_type](TokenRequest(auth, authority, client, params)))
