"""Checking passwords, a few at a time and off the event loop, so that a burst of sign-ins delays only sign-ins."""

import asyncio
import os

from trunkline_common.model.kinds.principals import UserSpec
from trunkline_common.model.resource import Resource, Scope
from trunkline_common.model.secrets import password_matches, reveal

from ..context import Auth
from ..errors import try_later
from ..throttling import FailureLimiter

_MAX_CONCURRENT = min(4, max(1, (os.cpu_count() or 1) // 2))
_MAX_WAITING = 200
# Multiples of the limit on failures for one user from one address.
_PER_USER = 10  # one attacker cannot lock a user out, and many are still slowed
_PER_SENDER = 20  # a common password cannot be tried on every user, and an office behind one address can mistype
# Checked when there is no such user, so that timing does not reveal which users exist.
_DUMMY_HASH = "$argon2id$v=19$m=19456,t=2,p=1$" + "A" * 22 + "$" + "A" * 43


class PasswordChecker:
    def __init__(self, auth: Auth) -> None:
        self._auth = auth
        self._semaphore = asyncio.Semaphore(_MAX_CONCURRENT)
        self._waiting = 0

    async def check(self, org: str, name: str, password: str, address: str, sender: str) -> Resource[UserSpec] | None:
        """The user, if the password is theirs. Raises `OAuthError` when throttled."""
        if self._waiting >= _MAX_WAITING:
            raise try_later("Too many people are signing in at once. Try again in a moment.")
        self._waiting += 1
        try:
            async with self._semaphore:
                return await self._check(org, name, password, address, sender)
        finally:
            self._waiting -= 1

    async def _check(self, org: str, name: str, password: str, address: str, sender: str) -> Resource[UserSpec] | None:
        auth, limit, who = self._auth, self._auth.settings.signin_failures, f"{org} {name.casefold()}"
        limiters = [
            FailureLimiter(auth, f"from {address} {who}", limit),
            FailureLimiter(auth, f"at {who}", limit * _PER_USER),
            FailureLimiter(auth, f"from {sender}", limit * _PER_SENDER),
        ]
        for limiter in limiters:
            await limiter.check()
        user = auth.catalog.get(UserSpec, Scope(org), name)
        stored = reveal(user, auth.store_keys).password if user else None
        if await asyncio.to_thread(password_matches, stored or _DUMMY_HASH, password) and stored:
            return user
        for limiter in limiters:
            await limiter.record_failure()
        return None
