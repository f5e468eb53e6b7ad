"""Two-way byte channels between a pod and its jobs instance, over one WebSocket after another.

Each channel numbers its frames and keeps them until the other side has read them. A new connection sends again what is
kept, and the receiver skips what it has, so a relay's restart loses and repeats nothing. Each channel has its own
window, so one that is not read holds up no other.
"""

import asyncio
import struct
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress

CHUNK = 2**16
WINDOW = 16
_HEADER = struct.Struct(">?IQ")  # whether it is an acknowledgement; the channel; the frame's number


class ProtocolViolation(Exception):
    """The other side violated the protocol."""


class PodChannel:
    def __init__(self, on_change: "Callable[[PodChannel], None]", number: int) -> None:
        self.number = number
        self._on_change = on_change
        self._unacknowledged: deque[tuple[int, bytes]] = deque()
        self._window = asyncio.Semaphore(WINDOW)
        self._inbox: asyncio.Queue[bytes] = asyncio.Queue()
        self._sent = self._received = self._read = 0
        self._written = self._acknowledged = 0  # on the present connection

    async def send(self, data: bytes) -> None:
        """Up to `CHUNK` bytes arrive as one piece. No bytes at all mean the end."""
        for start in range(0, len(data) or 1, CHUNK):
            await self._window.acquire()
            self._sent += 1
            self._unacknowledged.append((self._sent, data[start : start + CHUNK]))
            self._on_change(self)

    async def receive(self) -> bytes:
        data = await self._inbox.get()
        self._read += 1
        self._on_change(self)
        return data

    async def send_whole(self, data: bytes) -> None:
        if data:
            await self.send(data)
        await self.send(b"")

    async def receive_whole(self) -> bytes:
        pieces = []
        while piece := await self.receive():
            pieces.append(piece)
        return b"".join(pieces)

    async def fill_from(self, reader: asyncio.StreamReader) -> None:
        with suppress(ConnectionError):
            while data := await reader.read(CHUNK):
                await self.send(data)
        await self.send(b"")

    async def empty_into(self, writer: asyncio.StreamWriter) -> None:
        while data := await self.receive():
            if not writer.is_closing():
                writer.write(data)
                with suppress(ConnectionError):
                    await writer.drain()
        if not writer.is_closing():
            with suppress(OSError):
                writer.write_eof()

    async def splice(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            await asyncio.gather(self.fill_from(reader), self.empty_into(writer))
        finally:
            writer.close()

    def rewind(self) -> None:
        self._written = self._acknowledged = 0
        self._on_change(self)

    def pending_frames(self) -> list[bytes]:
        """The frames that the present connection has yet to carry."""
        frames = [_HEADER.pack(False, self.number, n) + data for n, data in self._unacknowledged if n > self._written]
        self._written = self._sent
        if self._read - self._acknowledged >= WINDOW // 2:
            frames.append(_HEADER.pack(True, self.number, self._read))
            self._acknowledged = self._read
        return frames

    def take(self, acknowledges: bool, number: int, data: bytes) -> None:
        if acknowledges:
            while self._unacknowledged and self._unacknowledged[0][0] <= number:
                self._unacknowledged.popleft()
                self._window.release()
        elif number > self._received:
            if number != self._received + 1 or number > self._read + WINDOW or len(data) > CHUNK:
                raise ProtocolViolation
            self._received = number
            self._inbox.put_nowait(data)


class PodLink:
    def __init__(self, on_channel: Callable[[PodChannel], object] | None = None) -> None:
        """Without `on_channel`, the other side may open no channels."""
        self.down = asyncio.Event()
        """Set while there is no connection."""
        self.down.set()
        self._on_channel = on_channel
        self._channels: list[PodChannel] = []
        self._changed: dict[PodChannel, None] = {}
        self._wake = asyncio.Event()
        self._pumps: list[asyncio.Task[None]] = []

    def open(self) -> PodChannel:
        """Channels are matched by the order in which they are opened."""
        self._channels.append(PodChannel(self._mark_changed, len(self._channels)))
        return self._channels[-1]

    async def carry(self, send: Callable[[bytes], Awaitable[None]], receive: Callable[[], Awaitable[bytes]]) -> None:
        """Use a connection until it fails, `receive` returns nothing, or another takes its place."""
        self.disconnect()
        for channel in self._channels:
            channel.rewind()
        self._pumps = pumps = [asyncio.create_task(self._write(send)), asyncio.create_task(self._read(receive))]
        self.down.clear()
        try:
            await asyncio.wait(pumps, return_when=asyncio.FIRST_COMPLETED)
        finally:
            if self._pumps is pumps:
                self.disconnect()
            await asyncio.gather(*pumps, return_exceptions=True)

    def disconnect(self) -> None:
        for task in self._pumps:
            task.cancel()
        self.down.set()

    def _mark_changed(self, channel: PodChannel) -> None:
        self._changed[channel] = None
        self._wake.set()

    async def _write(self, send: Callable[[bytes], Awaitable[None]]) -> None:
        while True:
            self._wake.clear()
            changed, self._changed = self._changed, {}
            for channel in changed:
                for frame in channel.pending_frames():
                    await send(frame)
            await self._wake.wait()

    async def _read(self, receive: Callable[[], Awaitable[bytes]]) -> None:
        while frame := await receive():
            acknowledges, channel, number = _HEADER.unpack_from(frame)
            while channel >= len(self._channels):
                if self._on_channel is None:
                    raise ProtocolViolation
                self._on_channel(self.open())
            self._channels[channel].take(acknowledges, number, frame[_HEADER.size :])
