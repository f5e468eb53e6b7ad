"""Dynamic client registration (RFC 7591)."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from .. import registrations
from ..context import Auth
from ..endpoints import json_routes, read_body, reply
from ..introduction import parse_introduction
from ..throttling import limit_rate


async def register(auth: Auth, request: Request) -> Response:
    about = parse_introduction(await read_body(request))
    await auth.catch_up()
    tenant = auth.authority(request).tenant
    assert tenant is not None
    await limit_rate(auth, request, "registrations")
    return reply(await registrations.register(auth, tenant, about), 201)


def routes(auth: Auth) -> list[Route]:
    return json_routes(auth, "POST", ["/identity_/{org}/{tenant}/oauth/register"], register)
