"""A closed-loop load generator. It shares the cores with what it measures, so it speaks HTTP by hand."""

import asyncio
import itertools
import time
from collections import deque
from dataclasses import dataclass
from typing import Any, Self, cast
from urllib.parse import urlsplit

import httptools
import msgspec

REVISION = "2025-11-25"
_PATIENCE = 60
REPEATS_PER_MIB = 2**20 // 16  # `drive` sends 16 bytes of text


class WrongReply(Exception):
    """One wrong reply voids a measurement."""


@dataclass(frozen=True)
class Target:
    """An MCP URL with a tool that returns its argument `text`."""

    url: str
    token: str | None = None
    tool: str = "echo"


@dataclass(frozen=True)
class Sample:
    seconds: float
    latencies: list[float]
    """In seconds, sorted."""

    @property
    def calls(self) -> int:
        return len(self.latencies)

    @property
    def rate(self) -> float:
        return self.calls / self.seconds

    def milliseconds(self, quantile: float) -> float:
        return 1000 * self.latencies[min(int(quantile * self.calls), self.calls - 1)]


class Session(asyncio.Protocol):
    """One connection with one request in flight. It holds one MCP session, or several that take turns."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._heads: deque[bytes] = deque()  # each session's request, from its path to its last own header
        self._parser = httptools.HttpResponseParser(self)
        self._ids = itertools.count(1)
        self._headers: dict[bytes, bytes] = {}
        self._chunks: list[bytes] = []
        self._done: asyncio.Future[None] = asyncio.Future()
        self._listening = False

    @classmethod
    async def open(cls, target: Target) -> Self:
        url = urlsplit(target.url)
        loop = asyncio.get_running_loop()
        _, session = await loop.create_connection(lambda: cls(target), url.hostname or "", url.port or 80)
        await session.join(target)
        return session

    async def join(self, target: Target) -> None:
        """Open one more MCP session on this connection."""
        url = urlsplit(target.url)
        head = (
            f"{url.path} HTTP/1.1\r\nhost: {url.netloc}\r\ncontent-type: application/json\r\n"
            "accept: application/json, text/event-stream\r\n"
            + (f"authorization: Bearer {target.token}\r\n" if target.token else "")
        ).encode()
        self._heads.appendleft(head)
        hello = {"protocolVersion": REVISION, "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}
        await self.request("initialize", hello)
        self._heads[0] += f"mcp-protocol-version: {REVISION}\r\n".encode()
        if session_id := self._headers.get(b"mcp-session-id"):
            self._heads[0] += b"mcp-session-id: %s\r\n" % session_id
        await self._post({"jsonrpc": "2.0", "method": "notifications/initialized"}, 202)

    def close(self) -> None:
        self._transport.close()

    async def _send(self, request: bytes, status: int) -> bytes:
        self._headers, self._chunks, self._done = {}, [], asyncio.Future()
        self._transport.write(request)
        await self._done
        reply = b"".join(self._chunks)
        if self._parser.get_status_code() != status:
            raise WrongReply(f"HTTP {self._parser.get_status_code()}: {reply[:500]!r}")
        return reply

    async def _post(self, message: dict[str, Any], status: int) -> bytes:
        body = msgspec.json.encode(message)
        return await self._send(b"POST %scontent-length: %d\r\n\r\n%s" % (self._heads[0], len(body), body), status)

    async def listen(self) -> None:
        """Give the connection over to the session's GET stream."""
        self._listening = True
        await self._send(b"GET %s\r\n" % self._heads[0], 200)

    @property
    def listening(self) -> bool:
        return self._listening and not self._transport.is_closing()

    async def request(self, method: str, params: dict[str, Any], progress: int = 0) -> Any:
        """`progress` is the number of progress notifications that must come first."""
        request_id = next(self._ids)
        body = await self._post({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}, 200)
        if progress and (seen := body.count(b'"notifications/progress"')) != progress:
            raise WrongReply(f"{seen} of {progress} progress notifications came")
        if self._headers[b"content-type"].startswith(b"text/event-stream"):
            body = body[body.rindex(b"data:") + 5 :]
        reply = msgspec.json.decode(body)
        if reply.get("id") != request_id or "result" not in reply:
            raise WrongReply(f"request {request_id} got {body[:500]!r}")
        return reply["result"]

    async def echo(self, text: str, **shape: int) -> None:
        """`shape` has the tool's other arguments."""
        self._heads.rotate()
        params: dict[str, Any] = {"name": self._target.tool, "arguments": {"text": text, **shape}}
        if "steps" in shape:
            params["_meta"] = {"progressToken": text}
        result = await self.request("tools/call", params, shape.get("steps", 0))
        if result["content"][0]["text"] != text * shape.get("repeat", 1):
            raise WrongReply(f"sent {text[:100]!r}, got {str(result)[:500]}")

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, error: Exception | None) -> None:
        if not self._done.done():
            self._done.set_exception(WrongReply(f"the connection closed: {error}"))

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers[name.lower()] = value

    def on_headers_complete(self) -> None:
        if self._listening:
            self._done.set_result(None)

    def on_body(self, chunk: bytes) -> None:
        self._chunks.append(chunk)

    def on_message_complete(self) -> None:
        self._listening = False
        if not self._done.done():
            self._done.set_result(None)


async def open_sessions(target: Target, count: int) -> list[Session]:
    async with asyncio.timeout(_PATIENCE + count):
        return [await Session.open(target) for _ in range(count)]


async def drive(sessions: list[Session], seconds: float, /, **shape: int) -> Sample:
    """Each session calls again as soon as it has its reply. No two calls send the same text."""
    latencies: list[float] = []
    numbers = itertools.count()
    began = time.perf_counter()

    async def keep_calling(session: Session) -> None:
        while (sent := time.perf_counter()) < began + seconds:
            await session.echo(f"call {next(numbers):010} ", **shape)
            latencies.append(time.perf_counter() - sent)

    async with asyncio.timeout(seconds + _PATIENCE):
        await asyncio.gather(*map(keep_calling, sessions))
    return Sample(time.perf_counter() - began, sorted(latencies))
