"""Signing in on a machine without a browser (RFC 8628)."""

import re
import secrets
from dataclasses import asdict
from typing import Any

from trunkline_common.store.grants import Grant

from ..context import Auth
from ..errors import OAuthError, invalid_grant
from .issuing import TokenRequest, issue_first, require_owner

LIFETIME_SECONDS = 600
POLL_SECONDS = 2
_LETTERS = "BCDFGHJKLMNPQRSTVWXZ"  # these spell no words and cannot be mistaken for digits


def normalize(typed: str) -> str:
    """A user code as it is shown, however it was typed."""
    letters = re.sub(r"[^A-Z]", "", typed.upper())
    return f"{letters[:4]}-{letters[4:]}"


async def start(auth: Auth, details: dict[str, Any]) -> tuple[str, str]:
    """The device's code and the user's. `details` is what the approval page shows."""
    device_code, approval = secrets.token_urlsafe(32), secrets.token_hex(16)
    while True:
        user_code = normalize("".join(secrets.choice(_LETTERS) for _ in range(8)))
        if await auth.records("user code").add(user_code, details | {"approval": approval}, LIFETIME_SECONDS):
            await auth.records("device code").add(device_code, {"approval": approval}, LIFETIME_SECONDS)
            return device_code, user_code


async def pending(auth: Auth, user_code: str) -> dict[str, Any] | None:
    record = await auth.records("user code").get(user_code)
    return record.data if record and not record.uses else None


async def decide(auth: Auth, user_code: str, grant: Grant | None) -> bool:
    """Record the user's answer; None is a refusal. False if the code has been answered already."""
    record = await auth.records("user code").use(user_code)
    if record is None or record.uses > 1:
        return False
    return await auth.records("approval").add(record.data["approval"], asdict(grant) if grant else {}, LIFETIME_SECONDS)


async def handle(request: TokenRequest) -> dict[str, Any]:
    auth, device_code = request.auth, request.params["device_code"]
    device = await auth.records("device code").get(device_code)
    if device is None:
        raise OAuthError("expired_token", "The device code is unknown or has expired. Start again.")
    answer = await auth.records("approval").use(device.data["approval"])
    if answer is None:
        if (await auth.records("poll").increment(device_code, POLL_SECONDS / 2)).uses > 1:
            raise OAuthError("slow_down", f"Wait at least {POLL_SECONDS} s between requests.")
        raise OAuthError("authorization_pending", "The user has not answered yet.")
    if not answer.data:
        raise OAuthError("access_denied", "The user refused.")
    if answer.uses > 1:
        raise invalid_grant("The device code has been used. Start again.")
    grant = Grant.from_stored(answer.data)
    require_owner(request, grant)
    return await issue_first(request, grant)
