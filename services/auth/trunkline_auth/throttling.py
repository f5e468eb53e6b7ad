"""Limits on requests that need no credentials. The counts are in the database, so replicas share them."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from ipaddress import IPv6Network, ip_address, ip_network
from weakref import WeakValueDictionary

from starlette.requests import Request

from trunkline_common.base.addresses import unwrap

from .context import Auth
from .errors import try_later

_FAILURE_WINDOW_SECONDS = 300
_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()


def client_address(peer: str, forwarded_for: Sequence[str], trusted: Sequence[str]) -> str:
    """The nearest hop that is not a trusted proxy. For IPv6, its /64, since one user holds all of that."""
    found = peer
    for hop in [peer, *reversed(",".join(forwarded_for).split(","))]:
        try:
            address = unwrap(ip_address(hop.strip()))
        except ValueError:
            break
        found = str(address if address.version == 4 else IPv6Network((int(address), 64), strict=False))
        if not any(address in ip_network(network) for network in trusted):
            break
    return found


def address_of(auth: Auth, request: Request) -> str:
    peer = request.client.host if request.client else ""
    return client_address(peer, request.headers.getlist("x-forwarded-for"), auth.settings.trusted_proxies)


def sender_of(auth: Auth, request: Request) -> str:
    """Like `address_of`, but it also tells apart the clients of an ingress that is not listed as trusted.

    For limits that would shut everyone out if they counted such an ingress as one client. The sender can vary it by
    writing the header itself, unless an ingress adds to the header or trusted proxies are listed.
    """
    address = address_of(auth, request)
    if auth.settings.trusted_proxies:
        return address
    last_hop = ",".join(request.headers.getlist("x-forwarded-for")).rpartition(",")[2]
    return f"{address} for {client_address(last_hop, (), ())}"


async def limit_rate(auth: Auth, request: Request, what: str) -> None:
    limit = auth.settings.registrations_per_minute
    count = await auth.records("rate").increment(f"{what} {address_of(auth, request)}", window=60)
    if count.uses > limit:
        text = f"More than {limit} {what} came from this address in a minute."
        raise try_later(text, count.expires - time.time(), 429)


class FailureLimiter:
    """Limits the wrong guesses at a password, secret or code within a time window."""

    def __init__(self, auth: Auth, key: str, limit: int) -> None:
        self._records = auth.records("guesses")
        self._key = key
        self._limit = limit

    async def check(self) -> None:
        count = await self._records.get(self._key)
        if count and count.uses >= self._limit:
            wait = count.expires - time.time()
            raise try_later(f"Too many failed attempts. Try again in {wait // 60 + 1:.0f} min.", wait, 429)

    @asynccontextmanager
    async def attempt(self) -> AsyncIterator[None]:
        """Serializes attempts, since a burst would otherwise pass the check before its first failure was counted."""
        async with _locks.setdefault(self._key, asyncio.Lock()):
            await self.check()
            yield

    async def record_failure(self) -> None:
        await self._records.increment(self._key, _FAILURE_WINDOW_SECONDS)
