"""The authorization code flow (RFC 6749, 4.1) with PKCE (RFC 7636)."""

import re
import secrets
from dataclasses import asdict
from typing import Any

from trunkline_common.base.pkce import challenge_of
from trunkline_common.identity.revocation import MAX_ACCESS_LIFETIME, revoke
from trunkline_common.store.grants import Grant

from ..context import Auth
from ..errors import invalid_grant
from .issuing import TokenRequest, grant_event, issue_first, require_owner

_KIND = "code"
_CODE_SECONDS = 300


async def new_code(auth: Auth, grant: Grant, redirect_uri: str, challenge: str | None) -> str:
    code = secrets.token_urlsafe(32)
    data = {"grant": asdict(grant), "redirect_uri": redirect_uri, "challenge": challenge}
    await auth.records(_KIND).add(code, data, _CODE_SECONDS)
    return code


async def handle(request: TokenRequest) -> dict[str, Any]:
    code, codes = request.params["code"], request.auth.records(_KIND)
    record = await codes.use(code)
    if record is None:
        raise invalid_grant("The code is unknown or has expired. Authorize again.")
    grant = Grant.from_stored(record.data["grant"])
    require_owner(request, grant)
    _check_pkce_and_redirect(request, record.data["redirect_uri"], record.data["challenge"])
    # Checked after PKCE, so that someone who merely saw the code cannot end the grant (OAuth 2.1, 7.5.3).
    if record.uses > 1:
        # The first exchange may not have stored the grant yet, so the revocation must outlast it.
        event = grant_event(grant, "exchange", refused="code_reuse")
        await revoke(request.auth.catalog, grant.org, grant.id, grant.expires + MAX_ACCESS_LIFETIME, event)
        raise invalid_grant("The code has been used, and any tokens that it gave are now revoked. Authorize again.")
    return await issue_first(request, grant)


def _check_pkce_and_redirect(request: TokenRequest, redirect_uri: str, challenge: str | None) -> None:
    params = request.params
    # OAuth 2.1 lets a client that uses PKCE leave the redirect URI out.
    if params.get("redirect_uri", redirect_uri if challenge else None) != redirect_uri:
        raise invalid_grant("redirect_uri must be the one that the authorization request named.")
    verifier = params.get("code_verifier")
    if challenge is None:
        if verifier is not None:
            raise invalid_grant("code_verifier was sent, but the authorization request had no code_challenge.")
    elif verifier is None or not re.fullmatch(r"[A-Za-z0-9._~-]{43,128}", verifier):
        raise invalid_grant("code_verifier must be 43 to 128 letters, digits and -._~ characters.")
    elif not secrets.compare_digest(challenge_of(verifier), challenge):
        raise invalid_grant("code_verifier does not match the code_challenge.")
