"""Accounts' access tokens, kept in memory and refreshed once however many calls and replicas want that."""

import asyncio
import functools
import logging
from typing import NamedTuple

import msgspec
from cachetools import LRUCache

from trunkline_common.base.errors import Failure, Refusal
from trunkline_common.identity.connections import oauth
from trunkline_common.identity.connections.accounts import Stored
from trunkline_common.identity.connections.oauth import Refused, Tokens
from trunkline_common.identity.connections.slots import Slot
from trunkline_common.model.kinds.connections import AccountSpec
from trunkline_common.model.resource import Resource
from trunkline_common.model.secrets import reveal
from trunkline_common.service.node import Node
from trunkline_common.store.catalog import STORE_UNAVAILABLE
from trunkline_common.store.database import UNAVAILABLE

log = logging.getLogger(__name__)

_LEASE = 3 * oauth.TIMEOUT
_PATIENCE = 1.0  # for a refresh, while the token that it replaces is still good
_SAVE_ATTEMPTS = 25
_DEAD = ("invalid_grant", "bad_refresh_token", "invalid_refresh_token")
_Key = tuple[str, int]


class _Outcome(NamedTuple):
    tokens: Tokens | None = None
    failure: Failure | None = None


class Vault:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._accounts = node.accounts
        self._known: LRUCache[_Key, Tokens] = LRUCache(20_000)
        self._busy: dict[_Key, asyncio.Task[_Outcome]] = {}

    async def token(self, slot: Slot, rejected: str | None = None) -> str | None:
        """None if nobody has connected. `rejected` was refused upstream, and comes back only if no other can be had."""
        account = slot.account(self._node.catalog)
        if account is None:
            return None
        key = (account.uid, account.revision)
        known = self._known.get(key)
        if known and not _stale(known, rejected):
            return known.access
        joined = key in self._busy
        if not joined:
            # A refresh token is spent by its use, so the work goes on if its caller leaves.
            self._busy[key] = self._node.tasks.spawn(self._settle(key, slot, account, rejected))
        settling = self._busy[key]
        if known and known.access != rejected and not known.expired:
            await asyncio.wait([settling], timeout=_PATIENCE)
            if not (settling.done() or known.expired):
                return known.access
        tokens, failure = await asyncio.shield(settling)
        if failure:
            raise Refusal(failure.reason, f"The connection {slot.connection.ref.name} has no fresh token. {failure}")
        if joined and tokens and tokens.refresh and tokens.access == rejected:
            return await self.token(slot, rejected)
        return tokens.access if tokens else None

    async def finish(self) -> None:
        """Let refreshes that have begun store what they get."""
        if self._busy:
            await asyncio.wait(self._busy.values(), timeout=oauth.TIMEOUT)

    async def _settle(self, key: _Key, slot: Slot, account: Resource[AccountSpec], rejected: str | None) -> _Outcome:
        try:
            if tokens := await self._current(slot, account, rejected):
                self._known[key] = tokens
            return _Outcome(tokens)
        except (Failure, *UNAVAILABLE) as error:
            known = self._known.get(key)
            if known and not known.expired and known.access != rejected:
                return _Outcome(known)
            unavailable = Refusal(STORE_UNAVAILABLE, "The database is unreachable.")
            return _Outcome(failure=error if isinstance(error, Failure) else unavailable)
        finally:
            del self._busy[key]

    async def _current(self, slot: Slot, account: Resource[AccountSpec], rejected: str | None) -> Tokens | None:
        while stored := await self._accounts.load(account.uid):
            self._known[account.uid, account.revision] = stored.tokens
            if not _stale(stored.tokens, rejected):
                return stored.tokens
            if stored.tokens.refresh and not await self._accounts.lease(stored, _LEASE):
                await asyncio.sleep(0.1)
            elif stored.tokens.refresh and (tokens := await self._refresh(slot, stored)):
                return tokens
            else:
                await self._accounts.remove(account, only=stored)
        self._known.pop((account.uid, account.revision), None)
        return None

    async def _refresh(self, slot: Slot, stored: Stored) -> Tokens | None:
        """None if the upstream has ended the grant."""
        client, spec = stored.tokens.client, slot.connection.spec
        if spec.token_url:  # the secret may have been replaced since the user connected
            secret = reveal(slot.connection, self._node.settings.require_store_keys()).client_secret
            client = msgspec.structs.replace(client, secret=secret and str(secret), auth=spec.client_auth)
        form = {"grant_type": "refresh_token", "refresh_token": stored.tokens.refresh or ""}
        try:
            tokens = await oauth.request_tokens(self._node.egress, client, form)
        except Failure as failure:
            code = failure.code if isinstance(failure, Refused) else None
            if code == "invalid_client" and not spec.client_id:
                await self._accounts.forget_registrations(slot.connection, client.id)
            elif code not in _DEAD:
                await self._accounts.release(stored)
                raise
            return None
        for _ in range(_SAVE_ATTEMPTS):
            try:
                await self._accounts.release(stored, tokens)
                break
            except UNAVAILABLE:
                log.warning("cannot store refreshed tokens yet")
                await asyncio.sleep(1)
        return tokens


def _stale(tokens: Tokens, rejected: str | None) -> bool:
    return (tokens.due or tokens.access == rejected) if tokens.refresh else tokens.expired


@functools.cache
def vault_of(node: Node) -> Vault:
    return Vault(node)
