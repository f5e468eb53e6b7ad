"""A job's name server. It remembers which names led to which addresses, since the policy lists hosts by name."""

import asyncio
import ipaddress
import socket
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from trunkline_common.base.addresses import Address

from . import dns, firewall
from .policy import NetworkPolicy

_LOOKUPS_AT_ONCE = 4
_MAX_REMEMBERED = 4096


class Resolver:
    def __init__(
        self,
        policy: NetworkPolicy,
        add_rules: Callable[[list[str]], Awaitable[None]],
        on_refusal: Callable[[str], None],
    ) -> None:
        self._policy, self._add_rules, self._on_refusal = policy, add_rules, on_refusal
        self._names: dict[Address, set[str]] = {
            ipaddress.ip_address(text): {"localhost"} for text in ("127.0.0.1", "::1")
        }
        self._remembered = 0
        self._remembering = asyncio.Lock()
        # Threads of its own, so that a job's slow lookups cannot hold up the service's.
        self._threads = ThreadPoolExecutor(_LOOKUPS_AT_ONCE)

    def names_of(self, address: Address) -> set[str]:
        return self._names.get(address, set())

    def first_rules(self) -> list[str]:
        """For the addresses that a job can know without asking."""
        known = {*self._names, *(origin.address for origin in self._policy.origins if origin.address)}
        return [rule for address in known for rule in firewall.rules_for(self._policy, address, self.names_of(address))]

    async def look_up(self, name: str) -> list[Address]:
        """As the machine resolves it, with its hosts file and search domains. Raises `OSError`."""
        found = await asyncio.get_running_loop().run_in_executor(
            self._threads, socket.getaddrinfo, name.encode(), None, 0, socket.SOCK_STREAM
        )
        return list(dict.fromkeys(ipaddress.ip_address(entry[4][0]) for entry in found))

    async def serve(self, listener: socket.socket) -> None:
        queries: asyncio.Queue[tuple[bytes, tuple[str, int]]] = asyncio.Queue(256)

        def receive() -> None:
            with suppress(OSError, asyncio.QueueFull):  # a resolver asks again
                queries.put_nowait(listener.recvfrom(512))

        async def work() -> None:
            while True:
                packet, sender = await queries.get()
                if query := dns.Query.parse(packet):
                    with suppress(OSError):
                        listener.sendto(await self._answer(query), sender)

        loop = asyncio.get_running_loop()
        loop.add_reader(listener.fileno(), receive)
        try:
            await asyncio.gather(*(work() for _ in range(_LOOKUPS_AT_ONCE)))
        finally:
            loop.remove_reader(listener.fileno())
            self._threads.shutdown(wait=False, cancel_futures=True)

    async def _answer(self, query: dns.Query) -> bytes:
        name = query.name
        if not self._policy.may_resolve(name):
            return self._refuse(query)
        if query.ip_version is None:
            return await dns.forward(query)
        try:
            found = await self.look_up(name)
        except socket.gaierror as error:
            return query.reply(code=dns.SERVER_FAILURE if error.errno == socket.EAI_AGAIN else dns.NO_SUCH_NAME)
        allowed = [address for address in found if firewall.rules_for(self._policy, address, [name])]
        if not allowed:
            return self._refuse(query)
        usable = [address for address in allowed if address.version == query.ip_version and _has_route(address)]
        await self._remember(name, usable)
        return query.reply(usable)

    def _refuse(self, query: dns.Query) -> bytes:
        if query.ip_version != 6:  # resolvers ask for both versions, and one line is enough
            self._on_refusal(query.name)
        return query.reply(code=dns.NO_SUCH_NAME)

    async def _remember(self, name: str, addresses: list[Address]) -> None:
        async with self._remembering:
            unknown = [address for address in addresses if name not in self.names_of(address)]
            closed = [address for address in unknown if not self._policy.allows(address, None)]
            new = closed[: _MAX_REMEMBERED - self._remembered]
            if new:
                await self._add_rules([rule for at in new for rule in firewall.rules_for(self._policy, at, [name])])
                self._remembered += len(new)
            for address in new:
                self._names.setdefault(address, set()).add(name)


def _has_route(address: Address) -> bool:
    """A job's `connect` succeeds before the service's, so it would not fall back from IPv6. Nothing is sent here."""
    try:
        with socket.socket(socket.AF_INET if address.version == 4 else socket.AF_INET6, socket.SOCK_DGRAM) as probe:
            probe.connect((str(address), 9))
    except OSError:
        return False
    return True
