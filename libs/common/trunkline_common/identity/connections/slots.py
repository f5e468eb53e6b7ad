"""Which account a call needs (by connection, user and destination), and the link with which a user connects it."""

import hashlib
import json
import time
from dataclasses import dataclass
from functools import cached_property

from ...base.errors import Reason, Refusal
from ...base.keys import BrokenSeal, Keyring
from ...base.secret_texts import split_query
from ...base.settings import Settings
from ...model.kinds.connections import AccountSpec, ConnectionSpec
from ...model.resource import Ref, Resource, Tree
from ...model.secrets import revealed
from ...store.catalog import Catalog

START_PATH, CALLBACK_PATH = "/identity_/connections/start", "/identity_/connections/callback"
LINK_LIFETIME = 900
LINK_INVALID = Reason("link_invalid", 400, "A link to connect an account is altered, expired or out of date.")
_CONTEXT = "connection link"


@dataclass(frozen=True)
class AccountSlot:
    """Tokens go only where their user was told that they would, so each destination has its own account."""

    connection: Resource[ConnectionSpec]
    """With its secrets decrypted."""
    destination: str
    """Decrypted, so it may hold a secret. `address` is for showing."""
    is_server: bool
    """Whether the destination is an MCP server's URL, and not an API's origin."""
    user: str
    """The uid of whoever asks."""

    @property
    def address(self) -> str:
        return split_query(self.destination)[0]

    @property
    def holder(self) -> str | None:
        return self.user if self.connection.spec.mode == "perUser" else None

    @cached_property
    def ref(self) -> Ref:
        key = f"{self.connection.uid} {self.connection.spec.terms} {self.holder} {self.destination}"
        return Ref(AccountSpec.kind.name, self.connection.ref.scope, hashlib.sha256(key.encode()).hexdigest()[:32])

    def account(self, tree: Tree) -> Resource[AccountSpec] | None:
        return tree.get(AccountSpec, self.ref.scope, self.ref.name)

    def seal(self, keys: Keyring) -> str:
        connection, expires = self.connection, int(time.time() + LINK_LIFETIME)
        fields = [connection.uid, connection.spec.terms, self.destination, self.is_server, self.user, expires]
        return keys.seal_text(json.dumps(fields).encode(), _CONTEXT)

    def link(self, settings: Settings) -> str:
        """It grants nothing: whoever opens it must sign in as the user that it names."""
        return f"{settings.public_url}{START_PATH}?link={self.seal(settings.require_store_keys())}"

    @classmethod
    def unseal(cls, catalog: Catalog, keys: Keyring, sealed: str) -> "AccountSlot":
        try:
            fields = json.loads(keys.open_text(sealed, _CONTEXT))
        except BrokenSeal:
            raise Refusal(LINK_INVALID, "This link is incomplete or altered. Copy all of it.") from None
        uid, terms, destination, is_server, user, expires = fields
        found = catalog.by_uid(ConnectionSpec, uid)
        connection = revealed(found, keys) if found else None
        if expires < time.time() or connection is None or connection.spec.terms != terms:
            raise Refusal(LINK_INVALID, "This link has expired, or its connection has changed. Ask for a new one.")
        return cls(connection, destination, is_server, user)
