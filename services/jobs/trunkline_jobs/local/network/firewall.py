"""The routes and nftables rules of a job's namespace, which hand its TCP connections to the service.

The rules are not the security boundary: the service checks each connection, and without them nothing leaves at all.
They refuse what the policy would so that the job's `connect` fails, instead of a later read.
"""

import ipaddress
import shlex
from collections.abc import Iterable

from trunkline_common.base.addresses import Address, Network

from ..handover import RELAY_PORT
from .policy import LOOPBACK, NetworkPolicy

PROGRAMS = {"ip": "iproute2", "nft": "nftables"}
_NOT_PUBLIC = [
    ipaddress.ip_network(network)
    for network in (
        *("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "169.254.0.0/16", "172.16.0.0/12", "192.0.2.0/24"),
        *("192.168.0.0/16", "198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24", "224.0.0.0/3"),
        *("2001:db8::/32", "fc00::/6"),
    )
]
_REFUSE = "reject with tcp reset"
_RELAY = "goto relay"


def setup_script(policy: NetworkPolicy, known: Iterable[str], own_port: int | None) -> str:
    """For a shell in the new namespace. `known` are `rules_for` the addresses that need no lookup."""
    wanted = policy.job_networks
    sort = [
        "meta l4proto != tcp accept",
        "tcp flags & (syn | ack) != syn accept",
        # What the job itself serves on loopback comes before the machine's port of the same number.
        *_each(LOOPBACK, "socket transparent 0 accept"),
        *(_each(LOOPBACK, f"tcp dport {own_port} accept") if own_port else []),
        "jump known",
        *(["goto operator"] if wanted is None else [*_each(wanted, "goto operator"), _REFUSE]),
    ]
    operator = [
        *_each(policy.loopback_networks, _RELAY),
        *_each(LOOPBACK, _REFUSE),
        *_each(policy.operator_networks, _RELAY),
        *_each(_NOT_PUBLIC, _REFUSE),
        _RELAY,
    ]
    relay = [
        f"meta l4proto tcp tproxy ip to 127.0.0.1:{RELAY_PORT} accept",
        f"meta l4proto tcp tproxy ip6 to [::1]:{RELAY_PORT} accept",
    ]
    commands = [
        "add table inet job",
        *(f"add chain inet job {name}" for name in ("relay", "operator", "known")),
        "add chain inet job sort { type filter hook prerouting priority mangle; }",
        *_in_chain("relay", relay),
        *_in_chain("operator", operator),
        *_in_chain("sort", sort),
        *known,
    ]
    return "\n".join(
        [
            "ip link set lo up",
            "ip route add local 0.0.0.0/0 dev lo",
            "ip route add local ::/0 dev lo 2>/dev/null || true",  # the machine may have IPv6 switched off
            shlex.join(["nft", "; ".join(commands)]),
        ]
    )


def rules_for(policy: NetworkPolicy, address: Address, names: Iterable[str]) -> list[str]:
    """The nft commands that open an address on the ports that the policy allows. Empty if it allows none."""
    network, names = [ipaddress.ip_network(address)], set(names)
    if policy.allows(address, None, names):
        return _in_chain("known", _each(network, _RELAY))
    ports = sorted({origin.port for origin in policy.origins if policy.allows(address, origin.port, names)})
    return _in_chain("known", [rule for port in ports for rule in _each(network, f"tcp dport {port} {_RELAY}")])


def _each(networks: Iterable[Network], rest: str) -> list[str]:
    return [f"{'ip' if net.version == 4 else 'ip6'} daddr {net} {rest}" for net in networks]


def _in_chain(chain: str, rules: Iterable[str]) -> list[str]:
    return [f"add rule inet job {chain} {rule}" for rule in rules]
