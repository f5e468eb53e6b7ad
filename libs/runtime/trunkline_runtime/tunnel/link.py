"""One connection: its streams, their credit, and its keep-alive pings. Both sides use it."""

import asyncio
import random
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Protocol

from . import frames
from .frames import Frame, FrameType, Head, Notice, Ping, ProtocolViolation

PING_TICKS = 2
TIMEOUT_TICKS = 7
"""Time is counted in calls of `tick`, so that a pause of our own never looks like the other side's silence."""
_NOTICE_BURST, _NOTICES_PER_TICK = 200, 20


class SocketClosed(Exception):
    """The connection has ended. The text says why."""


class Socket(Protocol):
    """A WebSocket. Both methods raise `SocketClosed` once it has ended."""

    async def send(self, data: bytes) -> None: ...

    async def receive(self) -> bytes | str: ...


class TunnelChannel:
    """One stream. One task may read from it while others write."""

    def __init__(self, link: "TunnelLink", number: int) -> None:
        self.number = number
        self.begun = False
        """Whether a frame of it has gone out."""
        self.sent_last = self.got_last = self.abandoned = False
        self._link = link
        self._credit = self._granted = frames.WINDOW
        self._used = 0
        self._inbox: deque[Frame] = deque()
        self._unsent: deque[Frame] = deque()
        self._readable, self._writable = asyncio.Event(), asyncio.Event()

    async def write(self, head: Head, body: bytes = b"", *, last: bool = False) -> None:
        """A writer that is cancelled in mid-part leaves the rest for the next, so that parts never mix."""
        self._unsent.extend(frames.cut(self.number, head, body, last=last))
        while self._unsent:
            if self._link.ending or self._credit < self._unsent[0].cost:
                await self._wait(self._writable)
            else:
                self._put(self._unsent.popleft())

    def write_now(self, head: Head) -> None:
        """For a stream's first part, when that is small enough to be sure of its credit."""
        for frame in frames.cut(self.number, head, b"", last=False):
            self._put(frame)

    def abandon(self) -> None:
        """Cancel the stream, or confirm that it is cancelled. This frame needs no credit."""
        self.abandoned = True
        self._unsent.clear()
        self.wake()
        self._link.send(Frame(FrameType.CANCEL, self.number))

    async def read(self, limit: int) -> tuple[Head, bytes] | None:
        """The next part; None if its message is over `limit`."""
        pieces, size = [], 0
        while True:
            while not self._inbox:
                if self.got_last:
                    raise ProtocolViolation("a stream that ends without an answer")
                await self._wait(self._readable)
            frame = self._inbox.popleft()
            self._give_back(frame.cost)
            pieces.append(frame.payload)
            size += len(frame.payload)
            if size > limit + frames.MAX_HEAD:
                return None
            if frame.type is not FrameType.MORE:
                head, body = frames.join(pieces)
                return (head, body) if len(body) <= limit else None

    def take(self, frame: Frame) -> None:
        if frame.type is FrameType.CREDIT:
            amount = frames.credit_of(frame)
            self._credit += amount
            if amount < frames.WINDOW // 2 or self._credit > frames.WINDOW:
                raise ProtocolViolation("credit that was not due")
            self._writable.set()
            return
        self._granted -= frame.cost
        if self._granted < 0 or self.got_last:
            raise ProtocolViolation("more than it had credit for")
        if frame.type is FrameType.MORE and len(frame.payload) < frames.CHUNK:
            raise ProtocolViolation("a part in needlessly small pieces")
        self.got_last = frame.type is FrameType.LAST
        self._inbox.append(frame)
        self._readable.set()

    def drop_unread(self) -> None:
        self._inbox.clear()

    def wake(self) -> None:
        self._readable.set()
        self._writable.set()

    def _put(self, frame: Frame) -> None:
        if self.sent_last or self.abandoned:
            return
        self._credit -= frame.cost
        self.begun, self.sent_last = True, frame.type is FrameType.LAST
        self._link.send(frame)

    def _give_back(self, cost: int) -> None:
        self._used += cost
        if self._used >= frames.WINDOW // 2 and not self.got_last:
            self._link.send(frames.credit_frame(self.number, self._used))
            self._granted, self._used = self._granted + self._used, 0

    async def _wait(self, event: asyncio.Event) -> None:
        if self._link.ending:
            raise SocketClosed(str(self._link.ending))
        event.clear()
        await event.wait()


class TunnelLink:
    def __init__(self, socket: Socket) -> None:
        self.channels: dict[int, TunnelChannel] = {}
        self.ending: Exception | None = None
        self._socket = socket
        self._outbox: deque[Frame] = deque()
        self._has_output, self._ended = asyncio.Event(), asyncio.Event()
        self._ticks = random.randrange(PING_TICKS)
        self._silent = self._stuck = 0
        self._notice_budget = _NOTICE_BURST

    def send(self, frame: Frame) -> None:
        """Credit bounds what can wait here, and `tick` how long."""
        if self.ending is None:
            self._outbox.append(frame)
            self._has_output.set()

    def notify(self, notice: Notice) -> None:
        self.send(frames.notice_frame(notice))

    def end(self, why: Exception) -> None:
        if self.ending is None:
            self.ending = why
            self._ended.set()
            for channel in self.channels.values():
                channel.wake()

    def tick(self) -> None:
        """Call this once a second."""
        self._ticks += 1
        self._silent += 1
        self._stuck = self._stuck + 1 if self._outbox else 0
        self._notice_budget = min(_NOTICE_BURST, self._notice_budget + _NOTICES_PER_TICK)
        if self._silent > TIMEOUT_TICKS:
            self.end(SocketClosed("the other side went silent"))
        elif self._stuck > 4 * TIMEOUT_TICKS:
            self.end(SocketClosed("the other side stopped reading"))
        elif self._ticks % PING_TICKS == 0:
            self.notify(Ping())

    async def run_ticks(self) -> None:
        while self.ending is None:
            await asyncio.sleep(1)
            self.tick()

    async def flush(self) -> None:
        """Give what is waiting a moment to go out."""
        with suppress(TimeoutError):
            async with asyncio.timeout(1):
                while self._outbox and self.ending is None:  # noqa: ASYNC110
                    await asyncio.sleep(0.01)

    async def run(self, on_frame: Callable[[Frame], None], on_notice: Callable[[Notice], Awaitable[None]]) -> Exception:
        """Carry frames until the connection ends, and return why it did. A handler ends it by raising."""
        tasks = [asyncio.create_task(self._read(on_frame, on_notice)), asyncio.create_task(self._write())]
        try:
            await self._ended.wait()
        finally:
            self.end(SocketClosed("this side stopped"))
            for task in tasks:
                task.cancel()
        assert self.ending
        return self.ending

    async def _read(self, on_frame: Callable[[Frame], None], on_notice: Callable[[Notice], Awaitable[None]]) -> None:
        try:
            while True:
                frame = Frame.decode(await self._socket.receive())
                self._silent = 0
                if frame.type is not FrameType.NOTICE:
                    on_frame(frame)
                    continue
                self._notice_budget -= 1
                if self._notice_budget < 0:
                    raise ProtocolViolation("a flood of notices")
                if not isinstance(notice := frames.notice_of(frame), Ping):
                    await on_notice(notice)
        except Exception as error:
            self.end(error)

    async def _write(self) -> None:
        try:
            while True:
                await self._has_output.wait()
                while self._outbox:
                    await self._socket.send(self._outbox[0].encode())
                    self._outbox.popleft()
                    self._stuck = 0
                self._has_output.clear()
        except Exception as error:
            self.end(error)
