"""What a relay's agent serves: HTTP servers that the platform names, as far as the agent's own list allows."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import aiohttp
import msgspec
from cachetools import LRUCache

from trunkline_common.base.errors import Reason, Refusal
from trunkline_common.base.url_prefixes import lies_under
from trunkline_common.net.clients import private_network_session
from trunkline_common.net.outbound import as_written
from trunkline_common.protocol.endpoint import Request, Response, Stream

from ..bridge import Bridge
from ..http.endpoint import HttpEndpoint

NOT_ALLOWED = Reason("relay_denied", 502, "The URL is not on the relay's list of endpoints, or not on its agent's.")
_HEADER = "trunkline-target"
_FORBIDDEN_HEADERS = ("host", "content-length", "transfer-encoding", "connection", "upgrade")


class RelayTarget(msgspec.Struct):
    """Where a request is to go. It crosses the tunnel as one of the request's headers."""

    url: str
    headers: dict[str, str] = {}

    def as_header(self) -> dict[str, str]:
        return {_HEADER: msgspec.json.encode(self).decode()}


class _Upstream:
    def __init__(self, url: str, pool: aiohttp.ClientSession, max_message: int) -> None:
        self.headers: Mapping[str, str] = {}
        self.bridge = Bridge(HttpEndpoint(as_written(url), pool, max_message, self._saved))

    async def _saved(self, request: Request) -> Mapping[str, str]:
        return self.headers


class _UpstreamCache(LRUCache[tuple[str, str], _Upstream]):
    def popitem(self) -> tuple[tuple[str, str], _Upstream]:
        key, server = super().popitem()
        server.bridge.retire()
        return key, server


class RelayAgent:
    """An `Endpoint`. Make it inside the running loop."""

    def __init__(self, allow: Sequence[str], max_message: int) -> None:
        self.max_message = max_message
        self._allows = lru_cache(1000)(lambda url: lies_under(url, allow))
        self._servers = _UpstreamCache(1000)
        self._pool = private_network_session(self._guard)

    async def handle(self, request: Request, stream: Stream) -> Response:
        target = msgspec.json.decode(request.headers.pop(_HEADER), type=RelayTarget)
        self._require_allowed(target.url)
        if any(name.lower() in _FORBIDDEN_HEADERS for name in (*target.headers, *request.headers)):
            raise Refusal(NOT_ALLOWED, "The relay's agent lets nobody set the headers that address a request.")
        key = (request.owner.partition("/")[0], target.url)
        if key not in self._servers:
            self._servers[key] = _Upstream(target.url, self._pool, self.max_message)
        server = self._servers[key]
        server.headers = target.headers
        return await server.bridge.handle(request, stream)

    async def _guard(self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        """Checks the URL as it is about to be dialled, so that a redirect cannot leave the list."""
        self._require_allowed(str(request.url))
        return await send(request)

    def _require_allowed(self, url: str) -> None:
        if not self._allows(url):
            raise Refusal(NOT_ALLOWED, "The relay's agent was not started with --allow for this URL.")

    async def close(self) -> None:
        for server in list(self._servers.values()):
            await server.bridge.close()
        await self._pool.close()
