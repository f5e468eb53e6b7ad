"""The two ends of a device login (RFC 8628): the command line's request, and the page where its user approves."""

from dataclasses import replace
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from trunkline_common.identity.discovery import DEVICE_GRANT
from trunkline_common.model.resource import Scope
from trunkline_policy.access import DEFAULT_SCOPE

from ..browser import login_then_here, page_routes, read_form, redirect
from ..clients import authenticate, find_client
from ..context import Auth
from ..endpoints import json_routes, read_params, reply
from ..grants import device_code
from ..grants.issuing import new_grant
from ..throttling import Guesses, address_of, limit_rate

_PAGE = "/identity_/device"
_WRONG_CODES = 10
_UNKNOWN = "That code is unknown, used or expired. Check it, or run the command again."


async def start(auth: Auth, request: Request) -> Response:
    params = await read_params(request)
    client = await authenticate(auth, auth.authority(request), request, params)
    client.require_grant(DEVICE_GRANT)
    await limit_rate(auth, request, "device logins")
    auth.require_org(params.get("org"))
    org = {"org": params["org"]} if "org" in params else {}
    code, user_code = await device_code.start(auth, {"client": client.id, "address": address_of(auth, request)} | org)
    return reply(
        {
            "device_code": code,
            "user_code": user_code,
            "verification_uri": auth.public_url + _PAGE,
            "verification_uri_complete": f"{auth.public_url}{_PAGE}?{urlencode({'user_code': user_code} | org)}",
            "expires_in": device_code.LIFETIME,
            "interval": device_code.INTERVAL,
        }
    )


async def approve(auth: Auth, request: Request) -> Response:
    form = await read_form(auth, request) if request.method == "POST" else None
    await auth.catch_up()
    user = await auth.signin.caller(request)
    if user is None:
        return redirect(login_then_here(request, request.query_params.get("org")))
    seen = auth.catalog.revision  # before any wait, so that a revocation made meanwhile ends the grant
    typed = request.query_params.get("user_code", "")
    if not typed:
        return auth.pages.render(request, "device_code.html", typed="", problem="")
    code, guesses = device_code.tidy(typed), Guesses(auth, f"device {user.uid}", _WRONG_CODES)
    async with guesses.turn():
        about = await device_code.pending(auth, code)
        if about is None:
            await guesses.miss()
            return auth.pages.render(request, "device_code.html", 400, typed=typed, problem=_UNKNOWN)
    if about.get("org", user.org) != user.org:
        return redirect(login_then_here(request, about["org"]))
    authority = auth.authority(request)
    client = await find_client(auth, authority, about["client"])
    if form is None or form.get("user") != user.uid:
        facts = {"client": client, "user": user, "code": code, "address": about["address"]}
        return auth.pages.render(request, "device.html", switch=login_then_here(request, user.org), **facts)
    allowed = form.get("decision") == "allow"
    grant = replace(new_grant(auth, authority, client, user, DEFAULT_SCOPE, None), revision=seen) if allowed else None
    if not await device_code.decide(auth, code, grant):
        return auth.pages.render(request, "device_code.html", 400, typed=typed, problem=_UNKNOWN)
    auth.audit("consent", Scope(user.org), user.principal, client.id, refused=None if grant else "access_denied")
    title = "The terminal is signed in" if grant else "The terminal was refused"
    return auth.pages.message(request, 200, title, "You can close this page.")


def routes(auth: Auth) -> list[Route]:
    return [
        *json_routes(auth, "POST", ["/identity_/connect/deviceauthorization"], start),
        *page_routes(auth, ["GET", "POST"], [_PAGE], approve),
    ]
