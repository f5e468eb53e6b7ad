"""The credential for the WebSocket. The CLI offers the same one at every reconnect, so it must outlive a token."""

import time
from typing import Self

from pydantic import BaseModel, Field

from trunkline_common.base.errors import Refusal
from trunkline_common.base.keys import BrokenSeal, Keyring
from trunkline_common.identity.revocation import TICKET_LIFETIME
from trunkline_common.identity.tokens import TOKEN_INVALID, TokenExpired, as_of_now
from trunkline_common.identity.verifier import Verifier
from trunkline_common.protocol.caller import Caller
from trunkline_common.store.catalog import Catalog

_CONTEXT = "uipath ticket"


class SocketTicket(BaseModel):
    """A ticket alone reveals no MCP message: fetching one takes a valid token."""

    server: str
    tunnel: str
    caller: Caller
    token: str = Field(repr=False)
    revision: int
    until: float = Field(default_factory=lambda: time.time() + TICKET_LIFETIME)

    def sealed(self, keys: Keyring) -> str:
        return keys.seal_text(self.model_dump_json().encode(), _CONTEXT)

    @classmethod
    def opened(cls, keys: Keyring, text: str) -> Self:
        try:
            return cls.model_validate_json(keys.open_text(text, _CONTEXT))
        except BrokenSeal:
            raise Refusal(TOKEN_INVALID, "The ticket was not issued here.") from None

    def bearer(self, verifier: Verifier, catalog: Catalog) -> Caller:
        """The caller as of now. Raises `Failure` once the token that got the ticket is revoked, expired or not."""
        try:
            return verifier.recheck(self.token)
        except TokenExpired:
            if time.time() > self.until:
                raise
        return as_of_now(catalog, self.caller, self.revision)
