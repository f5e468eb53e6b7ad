"""Dynamic client registration (RFC 7591)."""

from starlette.requests import Request
from starlette.responses import Response

from ..clients import registrations
from ..clients.metadata import parse_metadata
from ..context import Auth
from ..endpoints import read_body, reply
from ..throttling import limit_rate


async def register(auth: Auth, request: Request) -> Response:
    metadata = parse_metadata(await read_body(request))
    await auth.sync_catalog()
    tenant = auth.authority(request).tenant
    assert tenant is not None
    await limit_rate(auth, request, "registrations")
    return reply(await registrations.register(auth, tenant, metadata), 201)
