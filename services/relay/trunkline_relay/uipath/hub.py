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
from trunkline_runtime.process.launcher import Claim, Limits
from trunkline_runtime.stdio.endpoint import StdioEndpoint
from trunkline_runtime.tunnel.calling import TUNNEL_LOST
from trunkline_runtime.tunnel.frames import Violation
from trunkline_runtime.tunnel.link import Closed

from ..sockets import Accepted
from .sessions import Session

_END = "\x1e"
_INVOCATION, _COMPLETION, _PING, _CLOSE = 1, 3, 6, 7
_PING_TICKS, _PATIENCE_TICKS = 10, 25  # the CLI pings every 10 s
_PROBE_TICKS, _CALL_PATIENCE_TICKS = 2, 7  # which is too seldom for calls to wait on
_ALLOWANCE = 50
_MOST_SESSIONS = 200


class Hub:
    """An `Endpoint`, and the `Launcher` behind it. Records from the CLI repeat its credential: never log one."""

    def __init__(self, socket: Accepted, tunnel: str, max_message: int, on_change: Callable[[], None]) -> None:
        self.sessions: dict[str, Session] = {}
        self.unclosed: list[str] = []
        """Sessions that ended when the CLI could no longer be told."""
        self._socket, self._tunnel, self._max_message = socket, tunnel, max_message
        limits = Limits(job=math.inf, idle=1800, start=60, message=max_message, processes=_MOST_SESSIONS)
        self._stdio = StdioEndpoint(self, limits, on_change)
        self._bridge = Bridge(self._stdio, "legacy", processes=True, on_change=on_change)
        self._outbox: asyncio.Queue[str] = asyncio.Queue(4 * _MOST_SESSIONS)
        self._ending: asyncio.Future[Exception] = asyncio.Future()
        self._gone = False
        self._ticks = self._silent = self._unheard = 0
        self._calls: set[asyncio.Timeout] = set()
        self._allowance = _ALLOWANCE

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

    async def launch(self, claim: Claim | None) -> Session:
        name = f"{self._tunnel}-{secrets.token_hex(12)}"

        def stopped() -> None:
            del self.sessions[name]
            self.close_session(name)

        near, far = await Session.pipes(self._max_message)
        session = self.sessions[name] = Session(name, near, far, self._invoke, stopped)
        return session

    def close_session(self, name: str) -> None:
        if self._gone:
            self.unclosed.append(name)
        else:
            self._invoke("SessionClosed", name)

    def end(self, why: Exception) -> None:
        if not self._ending.done():
            self._gone = isinstance(why, Closed)
            self._ending.set_result(why)

    def tick(self) -> None:
        self._ticks += 1
        self._silent += 1
        self._allowance = min(_ALLOWANCE, self._allowance + 1)
        if self._silent > _PATIENCE_TICKS:
            self.end(Closed("the other side went silent"))
        elif self._ticks % _PING_TICKS == 0:
            self._send({"type": _PING})
        self._watch_calls()

    def heard(self) -> None:
        """The CLI has made a request."""
        self._unheard = 0

    def _watch_calls(self) -> None:
        """The CLI answers no ping. But told of a message that does not exist, it comes to fetch it."""
        self._unheard = self._unheard + 1 if self._calls else 0
        if self._unheard > _CALL_PATIENCE_TICKS:
            while self._calls:
                self._calls.pop().reschedule(0)
        elif self._unheard == _PROBE_TICKS and self.sessions:
            self._invoke("MessageReceived", next(iter(self.sessions)), "0")

    async def greet(self) -> None:
        await self._socket.receive()
        await self._socket.send("{}" + _END)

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
            self._outbox.put_nowait(json.dumps(record) + _END)
        except asyncio.QueueFull:
            self.end(Closed("the other side stopped reading"))

    async def _write(self) -> None:
        try:
            while True:
                await self._socket.send(await self._outbox.get())
                self._outbox.task_done()
        except Closed as closed:
            self.end(closed)

    async def _read(self) -> None:
        try:
            while True:
                data = await self._socket.receive()
                self._silent = 0
                for record in (data if isinstance(data, str) else data.decode()).removesuffix(_END).split(_END):
                    self._take(json.loads(record))
        except (Closed, Violation) as error:
            self.end(error)
        except (ValueError, TypeError, KeyError, RecursionError):
            self.end(Violation("something that is not SignalR"))

    def _take(self, record: dict[str, Any]) -> None:
        self._allowance -= 1
        if self._allowance < 0:
            raise Violation("a flood of records")
        if record["type"] == _CLOSE:
            raise Closed("the connection was closed")
        if record["type"] == _INVOCATION and record["target"] == "OnKeepAlive":
            answer = {"invocationId": str(record["invocationId"])[:100], "result": list(self.sessions)}
            self._send({"type": _COMPLETION, **answer})
