"""One running `uipath run`: as much of SignalR as it speaks, and the sessions that it serves."""

import asyncio
import json
import math
import secrets
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from trunkline_common.base.errors import Failure
from trunkline_common.protocol.endpoint import Request, Response, Stream
from trunkline_runtime.bridge import Bridge
from trunkline_runtime.http.streams import is_open_ended
from trunkline_runtime.process.launcher import Claim, ProcessLimits
from trunkline_runtime.stdio.endpoint import StdioEndpoint
from trunkline_runtime.tunnel.client import TUNNEL_LOST
from trunkline_runtime.tunnel.frames import ProtocolViolation
from trunkline_runtime.tunnel.link import SocketClosed

from ..sockets import ServerSocket
from .sessions import UiPathSession

_SEPARATOR = "\x1e"
_INVOCATION, _COMPLETION, _PING, _CLOSE = 1, 3, 6, 7
_PING_TICKS, _TIMEOUT_TICKS = 10, 25  # the CLI pings every 10 s
_PROBE_TICKS, _CALL_TIMEOUT_TICKS = 2, 7  # a call in flight needs to learn sooner that the CLI is gone
_RECORD_BURST = 50
_MAX_SESSIONS = 200


class SignalRHub:
    """An `Endpoint`, and the `Launcher` behind it. Records from the CLI repeat its credential: never log one."""

    def __init__(self, socket: ServerSocket, tunnel: str, max_message: int, on_change: Callable[[], None]) -> None:
        self.sessions: dict[str, UiPathSession] = {}
        self.unclosed: list[str] = []
        """Sessions that ended when the CLI could no longer be told."""
        self._socket, self._tunnel, self._max_message = socket, tunnel, max_message
        limits = ProcessLimits(job=math.inf, idle=1800, start=60, message=max_message, processes=_MAX_SESSIONS)
        self._stdio = StdioEndpoint(self, limits, on_change)
        self._bridge = Bridge(self._stdio, "legacy", processes=True, on_change=on_change)
        self._outbox: asyncio.Queue[str] = asyncio.Queue(4 * _MAX_SESSIONS)
        self._ending: asyncio.Future[Exception] = asyncio.Future()
        self._gone = False
        self._ticks = self._silent = self._ticks_since_request = 0
        self._calls: set[asyncio.Timeout] = set()
        self._record_budget = _RECORD_BURST

    def holds(self) -> set[str]:
        return self._bridge.holds()

    async def handle(self, request: Request, stream: Stream) -> Response:
        timeout = asyncio.timeout(None)
        if not is_open_ended(request):
            self._calls.add(timeout)
        try:
            async with timeout:
                return await self._bridge.handle(request, stream)
        except TimeoutError:
            raise Failure(TUNNEL_LOST, "The runtime went silent.") from None
        except Failure as failure:
            if self._ending.done():
                raise Failure(TUNNEL_LOST, "The connection to the runtime ended.", failure.outcome) from None
            raise
        finally:
            self._calls.discard(timeout)

    async def launch(self, claim: Claim | None) -> UiPathSession:
        name = f"{self._tunnel}-{secrets.token_hex(12)}"

        def stopped() -> None:
            del self.sessions[name]
            self.close_session(name)

        near, far = await UiPathSession.pipes(self._max_message)
        session = self.sessions[name] = UiPathSession(name, near, far, self._invoke, stopped)
        return session

    def close_session(self, name: str) -> None:
        if self._gone:
            self.unclosed.append(name)
        else:
            self._invoke("SessionClosed", name)

    def end(self, why: Exception) -> None:
        if not self._ending.done():
            self._gone = isinstance(why, SocketClosed)
            self._ending.set_result(why)

    def tick(self) -> None:
        self._ticks += 1
        self._silent += 1
        self._record_budget = min(_RECORD_BURST, self._record_budget + 1)
        if self._silent > _TIMEOUT_TICKS:
            self.end(SocketClosed("the other side went silent"))
        elif self._ticks % _PING_TICKS == 0:
            self._send({"type": _PING})
        self._watch_calls()

    def heard(self) -> None:
        """The CLI has made a request."""
        self._ticks_since_request = 0

    def _watch_calls(self) -> None:
        """The CLI answers no ping, so the probe announces a message that does not exist, which it tries to fetch."""
        self._ticks_since_request = self._ticks_since_request + 1 if self._calls else 0
        if self._ticks_since_request > _CALL_TIMEOUT_TICKS:
            while self._calls:
                self._calls.pop().reschedule(0)
        elif self._ticks_since_request == _PROBE_TICKS and self.sessions:
            self._invoke("MessageReceived", next(iter(self.sessions)), "0")

    async def handshake(self) -> None:
        await self._socket.receive()
        await self._socket.send("{}" + _SEPARATOR)

    async def run(self) -> Exception:
        """Until the connection ends; returns why it did. Call `close` afterwards."""
        self._tasks = [asyncio.create_task(self._read()), asyncio.create_task(self._write())]
        return await self._ending

    async def close(self) -> None:
        await self._stdio.close()
        await self._bridge.close()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._outbox.join(), 0 if self._gone else 1)
        for task in self._tasks:
            task.cancel()

    def _invoke(self, target: str, *arguments: str) -> None:
        self._send({"type": _INVOCATION, "target": target, "arguments": arguments})

    def _send(self, record: dict[str, Any]) -> None:
        try:
            self._outbox.put_nowait(json.dumps(record) + _SEPARATOR)
        except asyncio.QueueFull:
            self.end(SocketClosed("the other side stopped reading"))

    async def _write(self) -> None:
        try:
            while True:
                await self._socket.send(await self._outbox.get())
                self._outbox.task_done()
        except SocketClosed as closed:
            self.end(closed)

    async def _read(self) -> None:
        try:
            while True:
                data = await self._socket.receive()
                self._silent = 0
                text = data if isinstance(data, str) else data.decode()
                for record in text.removesuffix(_SEPARATOR).split(_SEPARATOR):
                    self._take(json.loads(record))
        except (SocketClosed, ProtocolViolation) as error:
            self.end(error)
        except (ValueError, TypeError, KeyError, RecursionError):
            self.end(ProtocolViolation("something that is not SignalR"))

    def _take(self, record: dict[str, Any]) -> None:
        self._record_budget -= 1
        if self._record_budget < 0:
            raise ProtocolViolation("a flood of records")
        if record["type"] == _CLOSE:
            raise SocketClosed("the connection was closed")
        if record["type"] == _INVOCATION and record["target"] == "OnKeepAlive":
            answer = {"invocationId": str(record["invocationId"])[:100], "result": list(self.sessions)}
            self._send({"type": _COMPLETION, **answer})
