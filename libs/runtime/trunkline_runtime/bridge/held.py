"""Modern requests served by one legacy session: that of their owner and their capabilities."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from typing import Any

from trunkline_common.base.errors import Failure, Refusal
from trunkline_common.protocol.endpoint import Request, Stream
from trunkline_common.protocol.message import Message
from trunkline_common.protocol.revisions import MODERN

from .. import wire
from ..background import Background
from ..http.param_headers import ParamHeaders
from ..process.lifetime import SERVER_SILENT
from . import shapes
from .changes import Changes
from .questions import Call, Questions
from .upstream import Refused, Sink, Upstream

_HANDSHAKE = 200.0
_STREAM_WAIT = 2.0  # some servers send the head of a GET stream only with its first event
_GOODBYE = 5.0
_MOST_CHORES = 256


class HeldSession:
    def __init__(
        self, upstream: Upstream, capabilities: dict[str, Any], background: Background, on_end: Callable[[], None]
    ) -> None:
        self.upstream = upstream
        self.questions = Questions(capabilities, self._answer, self._end_if_done)
        self.used = time.monotonic()
        self.ended = False
        self._capabilities, self._background, self._on_end = capabilities, background, on_end
        self._chores = Background()
        self._changes = Changes(self._chore, self._chores)
        self._params = ParamHeaders()
        self._ready: asyncio.Task[Refused | None] | None = None
        self._standing: Sink | None = None
        self._level: Any = None
        self._calls = 0
        self._retired = False

    @property
    def busy(self) -> bool:
        return bool(self._calls or self.questions.parked or self._changes.listeners)

    async def serve(self, request: Request, message: Message, stream: Stream, *, watch: bool) -> Message:
        """Raises `Refused` if the request did not reach the server, for want of a session."""
        self.upstream.caller, trace = request.caller, wire.trace_of(request.headers)
        self._calls += 1
        try:
            if self._ready is None:
                self._ready = self._background.start(self._open(message.meta_value(wire.CLIENT_KEY), trace, watch))
            if refused := await asyncio.shield(self._ready):
                raise refused
            if message.method == wire.LISTEN:
                reply = await self._listen(message, stream)
            elif message.method == wire.DISCOVER:
                reply = self._discovery(message)
            elif (state := message.param("requestState")) is not None:
                reply = await self.questions.resume(state, message, stream)
            else:
                reply = await self._call(message, request.headers, stream)
            return shapes.modern_reply(reply, message, self.upstream.greeting.get("serverInfo"))
        finally:
            self._calls -= 1
            self.used = time.monotonic()
            self._end_if_done()

    def retire(self) -> None:
        """End once no call is in flight or parked."""
        self._retired = True
        self._end_if_done()

    def end(self) -> None:
        if not self.ended:
            self.ended = True
            self._changes.end()
            self.questions.end()
            self._background.start(self._say_goodbye())
            self._on_end()

    def _end_if_done(self) -> None:
        if self._retired and not self._calls and not self.questions.parked:
            self.end()

    async def _open(self, client: Any, trace: dict[str, str], watch: bool) -> Refused | None:
        try:
            async with asyncio.timeout(_HANDSHAKE):
                await self.upstream.shake_hands(self._capabilities, client, trace)
        except BaseException as error:
            self.end()
            if isinstance(error, Refused):
                return error
            if isinstance(error, TimeoutError):
                raise Refusal(SERVER_SILENT, f"The server did not answer initialize in {_HANDSHAKE:g} s.") from None
            if isinstance(error, Failure):
                error.outcome = "not_started"  # of the requests that wait for this session
            raise
        if watch or self.questions.possible:  # some servers ask on the GET stream even in mid-call
            await self._watch()
        return None

    async def _watch(self) -> None:
        async def watch(sink: Sink) -> None:
            if await self.upstream.watch(sink):
                self.end()

        if self._standing is None and not self.ended:
            self._standing = Sink(lambda message: self._aside(None, message))
            self._chores.start(watch(self._standing))
        if self._standing:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._standing.opened.wait(), _STREAM_WAIT)

    async def _say_goodbye(self) -> None:
        if self._ready:
            await asyncio.wait([self._ready], timeout=_GOODBYE)
            self._ready.cancel()
        await self._chores.cancel()
        if self.upstream.session and not self.upstream.forgotten:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.upstream.send("DELETE", None, wire.NoStream(), {}), _GOODBYE)

    def _discovery(self, request: Message) -> Message:
        result: dict[str, Any] = {"supportedVersions": MODERN, "capabilities": self.upstream.capabilities}
        if instructions := self.upstream.greeting.get("instructions"):
            result["instructions"] = instructions
        return wire.result_for(request, result)

    async def _listen(self, request: Message, stream: Stream) -> Message:
        await self._watch()
        self._calls -= 1  # it has no end of its own, so retiring does not wait for it
        try:
            self._end_if_done()
            return await self._changes.listen(request, self.upstream.capabilities, stream)
        finally:
            self._calls += 1

    async def _call(self, request: Message, headers: dict[str, str], stream: Stream) -> Message:
        trace = wire.trace_of(headers)

        async def list_tools(params: dict[str, Any]) -> Message:
            return await self._ask("tools/list", params, trace)

        if request.method == "tools/call" and (refusal := await self._params.refusal(request, headers, list_tools)):
            return refusal
        if wire.LOG_LEVEL_KEY in request.meta:
            await self._lower_level(request.meta_value(wire.LOG_LEVEL_KEY), trace)
        call = Call(request, self._aside)
        call.begin = lambda: self.upstream.call(shapes.legacy_request(request, next(self.upstream.ids)), call, trace)
        if self.questions.possible and request.method in wire.MAY_ASK:
            return await self.questions.begin(call, stream)
        call.stream = stream
        return await call.begin()

    async def _lower_level(self, level: Any, trace: dict[str, str]) -> None:
        """The session logs at the lowest level that any request has wanted; each request gets its own share."""
        if (
            "logging" in self.upstream.capabilities
            and level in shapes.LEVELS
            and not shapes.reaches(level, self._level)
        ):
            await self._ask("logging/setLevel", {"level": level}, trace)
            self._level = level

    async def _ask(self, method: str, params: dict[str, Any], trace: dict[str, str]) -> Message:
        request = Message.build(id=next(self.upstream.ids), method=method, params=params)
        try:
            return await self.upstream.call(request, Call(request, self._aside), trace)
        except Failure as failure:
            failure.outcome = "not_started"  # of the client's request, which is still here
            raise

    async def _chore(self, method: str, params: dict[str, Any]) -> Message:
        return await self._ask(method, params, {})

    def _aside(self, call: Call | None, message: Message) -> None:
        """What the server sends besides a call's progress, logs and response."""
        if message.is_request:
            self.questions.take(message, call)
        elif message.method == wire.CANCELLED:
            self.questions.withdraw(message.param("requestId"))
        else:
            if message.method == wire.TOOLS_CHANGED:
                self._params.forget()
            self._changes.publish(message)

    def _answer(self, answer: Message) -> None:
        if not self.ended and len(self._chores) < _MOST_CHORES:
            self._chores.start(self.upstream.send("POST", answer, wire.NoStream(), {}))
