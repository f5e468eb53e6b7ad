"""Trunkline as the client of an upstream's token endpoint."""

import base64
import time
from typing import Any
from urllib.parse import quote

import msgspec

from ...base.errors import Reason, Refusal
from ...model.kinds.connections import ClientAuth
from ...net.egress import Egress
from ...net.outbound import send

TOKEN_FAILED = Reason("connection_failed", 502, "The upstream's authorization server gave no token. Try again later.")
TIMEOUT = 15
_MAX_ANSWER = 2**17


class UpstreamClient(msgspec.Struct, frozen=True, kw_only=True):
    token_url: str
    id: str
    secret: str | None = None
    auth: ClientAuth = "basic"
    resource: str | None = None


class Tokens(msgspec.Struct, frozen=True, kw_only=True):
    client: UpstreamClient
    access: str
    refresh: str | None
    renew_at: float | None
    expires: float | None

    @property
    def due(self) -> bool:
        return self.renew_at is not None and self.renew_at <= time.time()

    @property
    def expired(self) -> bool:
        return self.expires is not None and self.expires <= time.time()


class TokenRefused(Refusal):
    def __init__(self, code: str) -> None:
        super().__init__(TOKEN_FAILED, f"The service refused to issue a token: {code}.")
        self.code = code


async def request_tokens(egress: Egress, client: UpstreamClient, form: dict[str, str]) -> Tokens:
    """Raises `Failure`, which is `TokenRefused` if the service said why."""
    headers = {"accept": "application/json"}
    form = form | ({"resource": client.resource} if client.resource else {})
    if client.secret and client.auth == "basic":
        pair = f"{quote(client.id, safe='')}:{quote(client.secret, safe='')}"
        headers["authorization"] = "Basic " + base64.b64encode(pair.encode()).decode()
    elif client.secret:
        form["client_secret"] = client.secret
    form["client_id"] = client.id
    asked = time.time()
    answer = await send(
        egress, "POST", client.token_url, limit=_MAX_ANSWER, headers=headers, body=form, seconds=TIMEOUT
    )
    fields = answer.fields()
    access, refresh = fields.get("access_token"), fields.get("refresh_token")
    if answer.status < 500 and isinstance(code := fields.get("error"), str):  # some say so with status 200
        raise TokenRefused(code[:60])
    if answer.status != 200 or not (isinstance(access, str) and access.isascii() and access.isprintable() and access):
        raise Refusal(TOKEN_FAILED, f"The service's token endpoint answered {answer.status} without a token.")
    lifetime = _seconds(fields.get("expires_in"))
    return Tokens(
        client=client,
        access=access,
        refresh=refresh if isinstance(refresh, str) and refresh else form.get("refresh_token"),
        renew_at=lifetime and asked + lifetime - min(60, lifetime / 5),
        expires=lifetime and asked + lifetime,
    )


def _seconds(value: Any) -> float | None:
    try:
        return float(value) if 0 < float(value) < 2**32 else None
    except (TypeError, ValueError, OverflowError):
        return None
