"""Tokens for services that hold no signing key.

Requests and tokens are sealed with the store keys. If the bus keys were enough, a gateway could request an
administrator's token, and so read the secrets that are kept from gateways.
"""

from typing import Any

import aiohttp
from pydantic import BaseModel, Field

from ..base import clock
from ..base.errors import Reason, Refusal
from ..base.settings import Settings
from ..bus.presence import Presence
from ..model.kinds.containers import key_of
from ..model.resource import Scope
from ..net.clients import peer_session
from ..protocol.caller import Caller, Scheme
from ..store.catalog import Catalog
from .tokens import MAX_LIFETIME, POD_ONLY

AUTH_UNAVAILABLE = Reason("auth_unavailable", 503, "No instance of the auth service could issue a token.")
MINT_PATH = "/identity_/internal/mint"
REQUEST_CONTEXT, TOKEN_CONTEXT = "mint order", "minted token"
_ATTEMPTS = 3


class MintRequest(BaseModel):
    scheme: Scheme
    org: str
    sid: str | None = None
    """The job, or the personal access token's grant."""
    lifetime: float = Field(gt=0, le=MAX_LIFETIME)
    tenant: str | None = None
    folder: str | None = None
    starter: dict[str, Any] | None = None
    """A job's `starter` claim."""
    user: str | None = None
    scope: str = ""
    revision: int
    """The catalog revision at which the user's right was checked. Any later revocation ends the token."""
    valid_until: float = Field(default_factory=lambda: clock.now() + 60)


class Minter:
    def __init__(self, catalog: Catalog, presence: Presence, settings: Settings) -> None:
        self._catalog, self._presence, self._settings = catalog, presence, settings

    async def robot_token(self, folder: Scope, job_id: str, lifetime: float, starter: dict[str, Any]) -> str:
        """A token with the role Automation User in one folder, as far as the job's starter has the same rights.

        `revocation.revoke` with the job's id ends it.
        """
        request = MintRequest(
            scheme="robot",
            org=folder.org,
            tenant=folder.tenant,
            folder=key_of(self._catalog, folder),
            starter=starter,
            sid=job_id,
            lifetime=lifetime,
            revision=self._catalog.revision,
        )
        return await self.mint(request)

    async def pod_token(self, org: str, job_id: str, lifetime: float) -> str:
        """A token that connects a job's pod to the relay. It opens nothing else, since the job's code can read it."""
        request = MintRequest(
            scheme="robot", org=org, folder=POD_ONLY, sid=job_id, lifetime=lifetime, revision=self._catalog.revision
        )
        return await self.mint(request)

    async def user_token(self, user: Caller, lifetime: float = 300) -> str:
        """A token with which the console acts for the signed-in user. It never goes to the browser."""
        request = MintRequest(
            scheme="identity", org=user.org, user=user.uid, lifetime=lifetime, revision=self._catalog.revision
        )
        return await self.mint(request)

    async def mint(self, request: MintRequest) -> str:
        keys = self._settings.require_store_keys()
        sealed = keys.seal(request.model_dump_json().encode(), REQUEST_CONTEXT)
        async with peer_session(total=5) as http:
            for _ in range(_ATTEMPTS):  # an instance that has just died is still listed for a few seconds
                if url := self._presence.url_of("auth"):
                    try:
                        async with http.post(url + MINT_PATH, data=sealed, raise_for_status=True) as reply:
                            return keys.open(await reply.read(), TOKEN_CONTEXT).decode()
                    except (aiohttp.ClientError, TimeoutError):
                        continue
        raise Refusal(AUTH_UNAVAILABLE, "The auth service is unreachable, so no token could be issued.")
