"""How relay instances name their tunnels in presence.

Tunnels that can take each other's calls form a group. An instance with three of a group holds `GROUP`, `GROUP#2` and
`GROUP#3`, and `tunnel:ID` for each. A session that began behind a tunnel is `ID/SESSION`.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count, takewhile
from typing import TYPE_CHECKING

from ..base.errors import Reason

if TYPE_CHECKING:  # every command loads this module, and few need events
    from .events import Heartbeat

NOT_CONNECTED = Reason("not_connected", 503, "The server is reached through a tunnel, and none is connected.")
_STALE_SECONDS = 1.5


def runtimes_of(server_uid: str) -> str:
    """The group of a self-hosted server's runtimes."""
    return f"runtimes:{server_uid}"


def agents_of(org: str, tenant: str, relay: str) -> str:
    """The group of a relay's agents."""
    return f"agents:{org}/{tenant}/{relay}"


def tunnel_key(session: str) -> str:
    """The entry in `holds` of the instance that has a session's tunnel. It also takes a tunnel's id."""
    return f"tunnel:{session.partition('/')[0]}"


def share_names(group: str) -> Iterator[str]:
    yield group
    yield from (f"{group}#{number}" for number in count(2))


def shares(peer: Heartbeat, group: str) -> list[str]:
    """One name for each tunnel of the group that an instance has."""
    return list(takewhile(peer.holds.__contains__, share_names(group)))


def holders(peers: list[Heartbeat], wanted: str | None, group: str) -> list[Heartbeat]:
    """The instances with a session's tunnel; failing that those of its group, which know if it may come back.

    A tunnel reconnects long before its old instance is taken for dead, so those with stale heartbeats are left out.
    """
    found = [peer for peer in peers if wanted in peer.holds] or [peer for peer in peers if group in peer.holds]
    newest = max((peer.sent for peer in found), default=0)
    return [peer for peer in found if peer.sent > newest - _STALE_SECONDS]
