"""Relays the connections that a job makes, where its policy allows them."""

import asyncio
import ipaddress
import os
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress

from trunkline_common.base.addresses import Address, unwrap

from .. import host
from ..handover import NAME_SERVER
from . import firewall, streams
from .policy import NetworkPolicy, Origin
from .proxy import relay_request
from .resolver import Resolver

FILES = {
    "/etc/resolv.conf": f"nameserver {NAME_SERVER}\n",
    "/etc/hosts": "127.0.0.1 localhost\n::1 localhost\n",
    "/etc/nsswitch.conf": "hosts: files dns\n",
}
_CONNECT_SECONDS = 30
_MAX_CONNECTIONS = 256


class Outbound:
    def __init__(self, policy: NetworkPolicy, on_line: Callable[[bytes], None]) -> None:
        self._policy, self._on_line = policy, on_line
        self._resolver = Resolver(policy, self._add_rules, self._log_refusal)
        self._enter: list[str] = []

    def setup_script(self, own_port: int | None) -> str:
        return firewall.setup_script(self._policy, self._resolver.first_rules(), own_port)

    async def serve(self, namespaces: dict[str, int], names: socket.socket, relays: Sequence[socket.socket]) -> None:
        """Until cancelled. The sockets listen in the job's namespace, and `namespaces` are descriptors of it."""
        self._enter = [f"--{kind}=/proc/{os.getpid()}/fd/{descriptor}" for kind, descriptor in namespaces.items()]
        slots = asyncio.Semaphore(_MAX_CONNECTIONS)
        async with asyncio.TaskGroup() as group:
            group.create_task(self._resolver.serve(names))
            for listener in relays:
                group.create_task(streams.serve(listener, self._relay, slots))

    async def _add_rules(self, commands: list[str]) -> None:
        await host.run("nsenter", "--preserve-credentials", *self._enter, "nft", "; ".join(commands))

    async def _relay(self, job: streams.StreamPair) -> None:
        text, port = job.writer.get_extra_info("sockname")[:2]  # TPROXY keeps the address that the job dialled
        address = ipaddress.ip_address(text)
        if not self._policy.allows(address, port, self._resolver.names_of(address)):
            self._log_refusal(f"{address} port {port}")
            return
        is_proxy = await self._is_proxy(unwrap(address), port)
        with socket.socket(socket.AF_INET if address.version == 4 else socket.AF_INET6) as onward:
            onward.setblocking(False)
            async with asyncio.timeout(_CONNECT_SECONDS):
                await asyncio.get_running_loop().sock_connect(onward, (text, port))
            async with streams.opened(socket.socket(fileno=onward.detach())) as remote:
                await (relay_request(job, remote, self._allows_target) if is_proxy else streams.join(job, remote))

    async def _is_proxy(self, address: Address, port: int) -> bool:
        """Also if the job dials the proxy's address without having looked its name up."""
        for proxy in self._policy.checked_proxies:
            if proxy.port == port:
                if proxy.is_at(address, self._resolver.names_of(address)):
                    return True
                found = await self._addresses(proxy.host)
                if address in found or (address.is_loopback and any(other.is_loopback for other in found)):
                    return True
        return False

    async def _allows_target(self, target: Origin) -> bool:
        """Behind a proxy the machine may be unable to resolve public names, so such a name is judged as a name."""
        if target.address:
            allowed = self._policy.allows(target.address, target.port)
        elif allowed := self._policy.may_resolve(target.host):
            found: list[Address | None] = [*await self._addresses(target.host)] or [None]
            allowed = all(self._policy.allows(address, target.port, [target.host]) for address in found)
        if not allowed:
            self._log_refusal(f"{target.host} port {target.port}")
        return allowed

    async def _addresses(self, name: str) -> list[Address]:
        with suppress(socket.gaierror):
            return await self._resolver.look_up(name)
        return []

    def _log_refusal(self, destination: str) -> None:
        self._on_line(f"trunkline: job.network or TRUNKLINE_EGRESS_ALLOW does not allow {destination}".encode())
