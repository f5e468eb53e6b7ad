"""Hands an HTTP request to another instance, and its answer back."""

from collections.abc import Iterable

import aiohttp
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from yarl import URL

from ..base.errors import Failure, Reason, Refusal
from ..base.ids import new_id
from .clients import peer_session

SERVICE_UNAVAILABLE = Reason("service_unavailable", 503, "No instance of the service that has this path answered.")
_REQUEST_HEADERS = ("authorization", "content-type", "content-length", "traceparent", "x-uipath-folderkey")
_REPLY_HEADERS = ("content-type", "cache-control", "retry-after", "www-authenticate")


def refusal(failure: Failure) -> Response:
    body = failure.to_json(None, new_id())
    return Response(body, failure.status, failure.headers, "application/json")


class Forwarder:
    def __init__(self) -> None:
        self._pool: aiohttp.ClientSession | None = None

    async def forward(self, request: Request, origins: Iterable[str], path: str) -> Response:
        """To the first origin that takes the connection; one that has just died is still listed for a few seconds."""
        self._pool = self._pool or peer_session(total=600, connect=2)
        headers = {name: request.headers[name] for name in _REQUEST_HEADERS if name in request.headers}
        for origin in origins:
            url = URL(origin).with_path(path).with_query(request.query_params.multi_items())
            body = request.stream() if request.method == "POST" else None
            try:
                async with self._pool.request(
                    request.method, url, data=body, headers=headers, allow_redirects=False
                ) as reply:
                    kept = {name: reply.headers[name] for name in _REPLY_HEADERS if name in reply.headers}
                    return Response(await reply.read(), reply.status, kept)
            except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError):
                continue
            except (aiohttp.ClientError, TimeoutError, ClientDisconnect, ValueError):
                return refusal(Failure(SERVICE_UNAVAILABLE, "The service did not finish its answer."))
        return refusal(Refusal(SERVICE_UNAVAILABLE, "No instance of the service that has this path is running."))

    async def close(self) -> None:
        if self._pool:
            await self._pool.close()
