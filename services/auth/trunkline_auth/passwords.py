"""Checking passwords, a few at a time and off the event loop, so that a burst of sign-ins delays only sign-ins."""

import asyncio
import os

from trunkline_common.model.kinds.people import UserSpec
from trunkline_common.model.resource import Resource, Scope
from trunkline_common.model.secrets import password_matches, reveal

from .context import Auth
from .errors import try_later
from .throttling import Guesses

_AT_ONCE = min(4, max(1, (os.cpu_count() or 1) // 2))
_MAX_WAITING = 200
_FROM_ANYWHERE = 10  # times the limit for one address: one guesser cannot lock a user out, and many are still slow
_AT_ANYONE = 20  # times the limit for one user: a common password cannot be tried on all, and an office can mistype
# Checked when there is no such user, so that the time taken does not tell. It has the costs of a real hash.
_NOBODY = "$argon2id$v=19$m=19456,t=2,p=1$" + "A" * 22 + "$" + "A" * 43


class Passwords:
    def __init__(self, auth: Auth) -> None:
        self._auth = auth
        self._turn = asyncio.Semaphore(_AT_ONCE)
        self._waiting = 0

    async def check(self, org: str, name: str, password: str, address: str, sender: str) -> Resource[UserSpec] | None:
        """The user, if the password is theirs. Raises `OAuthError` when throttled."""
        if self._waiting >= _MAX_WAITING:
            raise try_later("Too many people are signing in at once. Try again in a moment.", 5, 503)
        self._waiting += 1
        try:
            async with self._turn:
                return await self._check(org, name, password, address, sender)
        finally:
            self._waiting -= 1

    async def _check(self, org: str, name: str, password: str, address: str, sender: str) -> Resource[UserSpec] | None:
        auth, limit, who = self._auth, self._auth.settings.signin_failures, f"{org} {name.casefold()}"
        counters = [
            Guesses(auth, f"from {address} {who}", limit),
            Guesses(auth, f"at {who}", limit * _FROM_ANYWHERE),
            Guesses(auth, f"from {sender}", limit * _AT_ANYONE),
        ]
        for counter in counters:
            await counter.require_left()
        user = auth.catalog.get(UserSpec, Scope(org), name)
        stored = reveal(user, auth.store_keys).password if user else None
        if await asyncio.to_thread(password_matches, stored or _NOBODY, password) and stored:
            return user
        for counter in counters:
            await counter.miss()
        return None
