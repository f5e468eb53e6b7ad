"""The two ends of a device login (RFC 8628): the command line's request, and the page where its user approves."""

from dataclasses import replace
from functools import partial
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import Response

from trunkline_common.identity.discovery import DEVICE_GRANT
from trunkline_common.model.resource import Scope
from trunkline_policy.access import DEFAULT_SCOPE

from ..browser import login_and_return, read_form, redirect
from ..clients.authentication import authenticate
from ..clients.lookup import find_client
from ..context import Auth, auth_event
from ..endpoints import read_params, reply
from ..grants import device_code
from ..grants.issuing import new_grant
from ..throttling import FailureLimiter, address_of, limit_rate

PAGE_PATH = "/identity_/device"
_MAX_WRONG_CODES = 10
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
            "verification_uri": auth.public_url + PAGE_PATH,
            "verification_uri_complete": f"{auth.public_url}{PAGE_PATH}?{urlencode({'user_code': user_code} | org)}",
            "expires_in": device_code.LIFETIME_SECONDS,
            "interval": device_code.POLL_SECONDS,
        }
    )


async def approve(auth: Auth, request: Request) -> Response:
    form = await read_form(auth, request)
    await auth.sync_catalog()
    user = await auth.signin.caller(request)
    if user is None:
        return redirect(login_and_return(request, request.query_params.get("org")))
    revision = auth.catalog.revision  # read before any await, so that a revocation made meanwhile ends the grant
    typed = request.query_params.get("user_code", "")
    ask_for_code = partial(auth.pages.render, request, "device_code.html", typed=typed)
    if not typed:
        return ask_for_code(problem="")
    code, limiter = device_code.normalize(typed), FailureLimiter(auth, f"device {user.uid}", _MAX_WRONG_CODES)
    async with limiter.attempt():
        details = await device_code.pending(auth, code)
        if details is None:
            await limiter.record_failure()
            return ask_for_code(400, problem=_UNKNOWN)
    if details.get("org", user.org) != user.org:
        return redirect(login_and_return(request, details["org"]))
    authority = auth.authority(request)
    client = await find_client(auth, authority, details["client"])
    if form is None or form.get("user") != user.uid:
        facts = {"client": client, "user": user, "code": code, "address": details["address"]}
        return auth.pages.render(request, "device.html", switch=login_and_return(request, user.org), **facts)
    allowed = form.get("decision") == "allow"
    grant = replace(new_grant(auth, authority, client, user, DEFAULT_SCOPE, None), revision=revision)
    if not await device_code.decide(auth, code, grant if allowed else None):
        return ask_for_code(400, problem=_UNKNOWN)
    refused = None if allowed else "access_denied"
    auth.audit(auth_event("consent", Scope(user.org), user.principal, client.id, refused=refused))
    title = "The terminal is signed in" if allowed else "The terminal was refused"
    return auth.pages.message(request, 200, title, "You can close this page.")
