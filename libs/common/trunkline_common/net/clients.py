"""Every outbound HTTP client is made here, by a function for each kind of destination.

aiohttp serves what lies on a call's path, because it is faster; httpx serves the rest. Each is imported on first use,
so that a command loads no aiohttp and `up` no httpx. Only `cli_client` obeys proxy variables.
"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ssl import SSLContext

    import aiohttp
    import httpx

CONNECT_TIMEOUT = 5
# Node and uvicorn close an idle connection after 5 s. Giving it up sooner avoids writing to one that is closing.
_KEEP_ALIVE_SECONDS = 4
_USER_AGENT = {"User-Agent": "trunkline"}


def egress_session(socket_factory: aiohttp.SocketFactoryType | None) -> aiohttp.ClientSession:
    """For addresses that users chose. Get it through `Egress.session`, whose `socket_factory` applies the rule."""
    pool = {"keepalive_timeout": _KEEP_ALIVE_SECONDS, "socket_factory": socket_factory}
    return _session(pool, connect=CONNECT_TIMEOUT, headers=_USER_AGENT)


def peer_session(total: float | None = None, connect: float | None = CONNECT_TIMEOUT) -> aiohttp.ClientSession:
    """For other instances of this installation. The timeouts are in seconds."""
    return _session({}, total=total, connect=connect)


def private_network_session(*middlewares: aiohttp.ClientMiddlewareType) -> aiohttp.ClientSession:
    """For the servers that a runtime or relay agent reaches from the user's own machine."""
    pool = {"keepalive_timeout": _KEEP_ALIVE_SECONDS}
    return _session(pool, connect=CONNECT_TIMEOUT, headers=_USER_AGENT, middlewares=middlewares)


def process_session(unix_socket: Path | None) -> aiohttp.ClientSession:
    """For a server process that we started, at its local port or through a Unix socket."""
    return _session({"keepalive_timeout": _KEEP_ALIVE_SECONDS / 2}, unix_socket)


def kubernetes_client(tls: SSLContext) -> httpx.AsyncClient:
    """For the Kubernetes API. httpx cannot limit a request's total time, so the caller does."""
    import httpx

    return httpx.AsyncClient(verify=tls, timeout=None, trust_env=False)


def cli_client(timeout: float, connect: float | None = None, base_url: str = "") -> httpx.Client:
    """For a command's requests to the platform. The timeouts are in seconds."""
    import httpx

    return httpx.Client(base_url=base_url, timeout=httpx.Timeout(timeout, connect=connect or timeout))


def _session(
    pool: dict[str, Any],
    unix_socket: Path | None = None,
    total: float | None = None,
    connect: float | None = None,
    **options: Any,
) -> aiohttp.ClientSession:
    """A session serves many callers, so it keeps no cookies and has no limit on connections."""
    from aiohttp import ClientSession, ClientTimeout, DummyCookieJar, TCPConnector, UnixConnector

    connector = UnixConnector(str(unix_socket), limit=0, **pool) if unix_socket else TCPConnector(limit=0, **pool)
    timeout = ClientTimeout(total=total, connect=connect)
    return ClientSession(connector=connector, cookie_jar=DummyCookieJar(), timeout=timeout, **options)
