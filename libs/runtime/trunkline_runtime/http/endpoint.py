"""A Streamable HTTP server as an endpoint. Messages of both eras pass through unchanged."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import aiohttp
from cachetools import TTLCache
from msgspec import Raw
from yarl import URL

from trunkline_common.base.errors import BAD_REPLY, SESSION_NOT_FOUND, UPSTREAM_LOST, Failure, Reason, Refusal
from trunkline_common.base.tasks import TaskSet
from trunkline_common.net.egress import raise_if_denied
from trunkline_common.protocol import rawjson
from trunkline_common.protocol.endpoint import Request, Response, Stream
from trunkline_common.protocol.message import Message
from trunkline_common.protocol.revisions import SESSION_HEADER, VERSION_HEADER
from trunkline_common.protocol.sse import SseParser

from .replies import UNAUTHORIZED, ReplyReader, session_of

UNREACHABLE = Reason("upstream_unreachable", 502, "No connection to the server could be made.")
ExtraHeaders = Callable[[Request], Awaitable[Mapping[str, str]]]

_ACCEPT = {"accept": "application/json, text/event-stream", "accept-encoding": "identity"}
_POST = _ACCEPT | {"content-type": "application/json"}
_RESUME_ATTEMPTS = 3


@dataclass(slots=True)
class _InFlight:
    """A request of a session that the server has not answered yet."""

    upstream_id: bytes
    cancelled: bool = False


class HttpEndpoint:
    def __init__(
        self,
        url: str | URL,
        pool: aiohttp.ClientSession,
        max_message: int,
        extra_headers: ExtraHeaders | None = None,
        *,
        own_gateway: bool = False,
    ) -> None:
        """With `own_gateway`, a 401 or 403 is about the caller and not about saved credentials, so it is passed on."""
        self._own_gateway = own_gateway
        self._url = URL(url)
        self._pool = pool
        self._max_message = max_message
        self._extra_headers = extra_headers
        self._flights: dict[tuple[str, Any], list[_InFlight]] = {}
        # A slow server's 404 can come after the gateway has sent its 200, so it is remembered for the next request.
        self._ended_sessions: TTLCache[str, bool] = TTLCache(1000, 60)
        self._background = TaskSet()

    async def handle(self, request: Request, stream: Stream) -> Response:
        message, session = request.message, request.session
        headers = (_POST if message else _ACCEPT) | request.headers
        if self._extra_headers:
            headers |= {name.lower(): value for name, value in (await self._extra_headers(request)).items()}
        if session is None:
            response = await self._exchange(request, message, headers, stream)
            if response.session:  # a server that counts its sessions reuses their ids after a restart
                self._ended_sessions.pop(response.session, None)
            return response
        if session in self._ended_sessions:
            raise Refusal(SESSION_NOT_FOUND, "The session has ended. Initialize a new one.")
        headers[SESSION_HEADER] = session
        try:
            if message and message.is_request:
                return await self._request_in_session(request, message, session, headers, stream)
            if message and message.method == "notifications/cancelled":
                message = self._note_cancellation(session, message)
            response = await self._exchange(request, message, headers, stream)
        except Failure as failure:
            if failure.reason is SESSION_NOT_FOUND:
                self._ended_sessions[session] = True
            raise
        if request.verb == "DELETE" and response.status < 300:
            self._ended_sessions[session] = True
        return response

    async def _request_in_session(
        self, request: Request, message: Message, session: str, headers: dict[str, str], stream: Stream
    ) -> Response:
        """A server routes replies by id, so an id that may already be in flight is replaced by a fresh one."""
        own_id, key = message.id or b"", (session, message.key)
        flights = self._flights.setdefault(key, [])
        if flights or request.moved:
            fresh = 2**40 + secrets.randbelow(2**52)
            message = message.replace(id=str(fresh) if isinstance(key[1], str) else fresh)
        flight = _InFlight(message.id or b"")
        flights.append(flight)
        try:
            response = await self._exchange(request, message, headers, stream)
        except asyncio.CancelledError:
            if not flight.cancelled:  # in the legacy era, closing the connection does not cancel
                self._background.start(self._send_cancellation(flight.upstream_id, headers))
            raise
        finally:
            flights.remove(flight)
            if not flights:
                del self._flights[key]
        if flight.upstream_id != own_id and response.message:
            response.message = response.message.with_id(own_id)
        return response

    def _note_cancellation(self, session: str, notification: Message) -> Message:
        target = notification.param("requestId")
        flights = self._flights.get((session, target)) if isinstance(target, str | int) else None
        if not flights:
            return notification
        flights[0].cancelled = True
        if rawjson.value(flights[0].upstream_id) == target:
            return notification
        return notification.with_params({"requestId": Raw(flights[0].upstream_id)})

    async def _send_cancellation(self, request_id: bytes, headers: dict[str, str]) -> None:
        notification = Message.build(method="notifications/cancelled", params={"requestId": Raw(request_id)})
        plain = {name: value for name, value in headers.items() if not name.startswith("mcp-")}
        plain |= {name: headers[name] for name in (SESSION_HEADER, VERSION_HEADER) if name in headers}
        with suppress(Failure, TimeoutError):
            (await asyncio.wait_for(self._send("POST", plain, notification.raw), 5)).release()

    async def _exchange(
        self, request: Request, message: Message | None, headers: dict[str, str], stream: Stream
    ) -> Response:
        http = await self._send(request.verb, headers, message.raw if message else None)
        reader = ReplyReader(request, message, stream, self._max_message)
        try:
            if http.status in (401, 403) and not self._own_gateway:
                text = f"The server answered {http.status}: it does not accept the credentials configured for it."
                raise Failure(UNAUTHORIZED, text, data={"status": http.status})
            if http.status != 200 or http.content_type != "text/event-stream" or not reader.may_stream:
                return await reader.read_whole(http)
            session = session_of(http) if message and message.method == "initialize" else None
            if request.verb == "GET":
                stream.open()
            parser = SseParser(self._max_message)
            while (reply := await reader.read_events(http, parser, session)) is None:
                http.close()
                resumed = None if request.modern else await self._resume(parser, headers, session)
                if resumed is None and request.verb == "GET":
                    return Response()
                if resumed is None:
                    raise Failure(UPSTREAM_LOST, "The server closed the stream before it answered.")
                http = resumed
        except BaseException:
            http.close()
            raise
        if http.content.is_eof():
            http.release()
        else:
            self._background.start(_read_to_end(http))
        return Response(200, reply, session)

    async def _resume(
        self, parser: SseParser, headers: dict[str, str], new_session: str | None
    ) -> aiohttp.ClientResponse | None:
        """Go on with a stream that the server hung up on, if it gave an event id to go on from."""
        if parser.last_id is None or not parser.last_id.isprintable():
            return None
        parser.restart()
        headers = headers | {"accept": "text/event-stream", "last-event-id": parser.last_id}
        headers.pop("content-type", None)
        if new_session:
            headers[SESSION_HEADER] = new_session
        for _ in range(_RESUME_ATTEMPTS):
            await asyncio.sleep(min(max(parser.retry_ms or 500, 50), 30_000) / 1000)
            try:
                http = await self._send("GET", headers, None)
            except Failure:
                continue
            if http.status == 200 and http.content_type == "text/event-stream":
                return http
            http.close()
            if http.status != 409:  # the server has not yet noticed that the old connection is gone
                break
        return None

    async def _send(self, verb: str, headers: dict[str, str], body: bytes | None) -> aiohttp.ClientResponse:
        try:
            http = await self._pool.request(verb, self._url, data=body, headers=headers, allow_redirects=False)
            if http.status in (307, 308):  # commonly from /mcp to /mcp/; the headers must not leave the origin
                target = self._url.join(URL(http.headers.get("location", "")))
                if target.origin() == self._url.origin():
                    http.release()
                    http = await self._pool.request(verb, target, data=body, headers=headers, allow_redirects=False)
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise_if_denied(error, self._url.host)
            raise _not_connected(error, self._url) from None
        except aiohttp.ClientResponseError:
            raise Failure(BAD_REPLY, "The server's answer is not HTTP.") from None
        except (aiohttp.ClientError, OSError):
            raise Failure(UPSTREAM_LOST, "The server closed the connection before it answered.") from None
        except ValueError:
            raise Failure(BAD_REPLY, "A header or the server's redirect is malformed.") from None
        return http


async def _read_to_end(http: aiohttp.ClientResponse) -> None:
    """A connection can be used again only once its response has ended, which it normally does at once."""
    try:
        with suppress(aiohttp.ClientError, TimeoutError):
            async with asyncio.timeout(1):
                while await http.content.readany():
                    pass
    finally:
        http.release()


def _not_connected(error: Exception, url: URL) -> Failure:
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        why = "its name does not resolve"
    elif isinstance(error, aiohttp.ClientSSLError):
        why = "its TLS certificate or handshake is not valid"
    elif isinstance(error, aiohttp.ConnectionTimeoutError):
        why = "the connection timed out"
    else:
        why = "the connection was refused"
    return Refusal(UNREACHABLE, f"Cannot connect to the server at {url.host}: {why}.")
