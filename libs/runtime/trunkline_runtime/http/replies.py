"""Reads what a Streamable HTTP server answers, whether or not it is MCP."""

import asyncio
import io

import aiohttp

from trunkline_common.base.errors import BAD_REPLY, REPLY_TOO_LARGE, SESSION_NOT_FOUND, UPSTREAM_LOST, Failure, Reason
from trunkline_common.base.units import format_size
from trunkline_common.protocol import rawjson
from trunkline_common.protocol.endpoint import Request, Response, Stream
from trunkline_common.protocol.message import Message, from_server
from trunkline_common.protocol.revisions import SESSION_HEADER
from trunkline_common.protocol.sse import EventTooLarge, SseParser

from ..throttle import Throttle

UNAUTHORIZED = Reason("upstream_unauthorized", 502, "The server refused the credentials that are configured for it.")
REFUSED = Reason("upstream_refused", 502, "The server answered with an HTTP error; `data.status` has it.")
# Statuses that mean the same coming from us. A 401 or 404 would send the client to sign in or to initialize.
_PASSED_ON_STATUSES = (400, 405, 406, 409, 413, 415, 429, 503)
_MAX_SESSION_ID = 2048
_PIECE_BYTES = 8 * 1024  # of an event stream, parsed at one go


def session_of(http: aiohttp.ClientResponse) -> str | None:
    session = http.headers.get(SESSION_HEADER)
    if session and (len(session) > _MAX_SESSION_ID or not session.isascii()):
        raise Failure(BAD_REPLY, "The server's session id is too long or is not ASCII.")
    return session or None


class ReplyReader:
    def __init__(self, request: Request, sent: Message | None, stream: Stream, max_message: int) -> None:
        self._request = request
        self._sent = sent if sent and sent.is_request else None
        self._stream = stream
        self._max_message = max_message
        self._pace = Throttle()
        self.may_stream = self._sent is not None or request.verb == "GET"

    async def read_whole(self, http: aiohttp.ClientResponse) -> Response:
        status = http.status
        if status < 300 and not self.may_stream:
            http.release()
            return Response(202 if self._request.verb == "POST" else status)
        if status == 404 and self._request.session:
            raise Failure(SESSION_NOT_FOUND, "The server no longer knows the session. Initialize a new one.")
        is_json = http.content_type.endswith("json")
        reply = _message(await self._body(http)) if is_json and not 300 <= status < 400 else None
        http.release()
        if reply and status >= 400 and reply.fields.get("error") and "jsonrpc" in reply.fields:
            return Response(status, reply)
        if reply and status < 300 and self._answers(reply):
            opens_session = self._sent is not None and self._sent.method == "initialize"
            return Response(200, reply, session_of(http) if opens_session else None)
        if status >= 300:
            retry = http.headers.get("retry-after", "")
            raise Failure(
                REFUSED,
                f"The server answered HTTP {status} with {http.content_type[:60]}, not with an MCP message.",
                data={"status": status},
                headers={"retry-after": retry} if retry.isascii() and retry.isdigit() else None,
                status=status if status in _PASSED_ON_STATUSES else None,
            )
        what = "JSON that is not the response to this request" if is_json else http.content_type[:60]
        raise Failure(BAD_REPLY, f"The server answered with {what}. Is its URL an MCP endpoint?")

    async def read_events(self, http: aiohttp.ClientResponse, parser: SseParser, session: str | None) -> Message | None:
        """Pass events on until the response comes. None if the connection ends first."""
        try:
            while chunk := await _read(http):
                for start in range(0, len(chunk), _PIECE_BYTES):
                    piece = chunk[start : start + _PIECE_BYTES]
                    for event in parser.feed(piece):
                        if event.type == b"message" and (reply := await self._take(event.data, session)):
                            return reply
                    await self._pace.lines(max(piece.count(b"\n"), piece.count(b"\r")))
        except EventTooLarge:
            raise self._too_large() from None
        except aiohttp.ClientError:
            pass
        return None

    async def _take(self, data: bytes, session: str | None) -> Message | None:
        """Pass an event's messages on, up to the response, which is returned."""
        for message in _messages(data):
            if self._answers(message):
                return message
            if not message.is_response:
                if session:
                    self._stream.open(session)
                await self._stream.send(message)
            await self._pace.message(len(message.raw))
        return None

    def _answers(self, message: Message) -> bool:
        sent = self._sent
        if sent is None or not message.is_response:
            return False
        return message.id == sent.id or message.key == sent.key or (message.key is None and "error" in message.fields)

    async def _body(self, http: aiohttp.ClientResponse) -> bytes:
        body = io.BytesIO()  # it grows as the pieces come; to join 30 MiB at the end would hold up every other call
        try:
            while chunk := await _read(http):
                body.write(chunk)
                if body.tell() > self._max_message:
                    raise self._too_large()
        except aiohttp.ClientError:
            raise Failure(UPSTREAM_LOST, "The server closed the connection in mid-answer.") from None
        return body.getvalue()

    def _too_large(self) -> Failure:
        limit = format_size(self._max_message)
        return Failure(REPLY_TOO_LARGE, f"The server sent a message over the limit of {limit}.")


async def _read(http: aiohttp.ClientResponse) -> bytes:
    chunk = await http.content.readany()
    if len(chunk) > _PIECE_BYTES:  # a compressed body has more ready without ever waiting for the network
        await asyncio.sleep(0)
    return chunk


def _message(data: bytes) -> Message | None:
    try:
        return Message(data.removeprefix(b"\xef\xbb\xbf"))
    except rawjson.TooManyValues as error:
        raise Failure(REPLY_TOO_LARGE, f"The server sent a message in which {error}.") from None
    except ValueError:
        return None


def _messages(data: bytes) -> list[Message]:
    try:
        return from_server(data)
    except rawjson.TooManyValues as error:
        raise Failure(REPLY_TOO_LARGE, f"The server sent an event in which {error}.") from None
    except ValueError:
        raise Failure(BAD_REPLY, "The server sent an event that is not a JSON-RPC message.") from None
