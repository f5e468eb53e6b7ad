"""What a load balancer does for a service: it sends each request to a replica whose readiness probe last passed."""

import asyncio
import itertools
from contextlib import suppress
from typing import Any

import aiohttp

from testbed.replica import Replica

_PROBE_EVERY = 0.25


class Balancer:
    def __init__(self, http: aiohttp.ClientSession, replicas: list[Replica]) -> None:
        self._http = http
        self._replicas = replicas
        self.ready = dict.fromkeys(replicas, True)
        self._turns = itertools.count()

    async def probe(self) -> None:
        await asyncio.gather(*map(self._probe, self._replicas))

    async def _probe(self, replica: Replica) -> None:
        while True:
            try:
                async with asyncio.timeout(2), self._http.get(f"{replica.admin_url}/readyz") as response:
                    self.ready[replica] = response.ok
            except (aiohttp.ClientError, TimeoutError):
                self.ready[replica] = False
            await asyncio.sleep(_PROBE_EVERY)

    async def request(self, verb: str, path: str, **options: Any) -> aiohttp.ClientResponse:
        """With no replica ready, any is tried. Only a refused connection, which sent nothing, moves on to another."""
        choices = [replica for replica, ready in self.ready.items() if ready] or self._replicas
        first = choices[next(self._turns) % len(choices)]
        with suppress(aiohttp.ClientConnectorError):
            return await self._http.request(verb, first.url + path, **options)
        other = next(replica for replica in self._replicas if replica is not first)
        return await self._http.request(verb, other.url + path, **options)
