"""Queues events for Kafka. Whatever gathers for one recipient while a write is in flight goes out as one record."""

import asyncio
import logging
import time
from collections.abc import Iterator

from ..base.keys import Keyring
from ..protocol.events import Event
from . import records
from .drops import count_drop
from .producer import Headers, Producer

log = logging.getLogger(__name__)

RECIPIENT_HEADER = "to"
_RECORD_SIZE = 256 * 1024
# Under load, wait between writes so that records grow.
_BUSY_BATCH_EVENTS = 3
_BUSY_LINGER_SECONDS = 0.008
_CONGESTED = 8 * 2**20
_CAPACITY = 256 * 2**20

_Lane = tuple[str, int]  # topic and partition: each waits only for its own leader


class Outbox:
    def __init__(self, producer: Producer, keys: Keyring) -> None:
        self._producer = producer
        self._keys = keys
        self._waiting: dict[_Lane, dict[str, list[bytes]]] = {}
        self._writers: dict[_Lane, asyncio.Task[None]] = {}
        self._next_write: dict[_Lane, float] = {}
        self._size = 0
        self.relieved = asyncio.Event()
        self.relieved.set()

    def put(self, topic: str, partition: int, recipient: str, event: Event, *, replace: bool = False) -> None:
        """With `replace`, the event takes the place of any that still wait for this recipient."""
        if self._size > _CAPACITY:
            count_drop("outbox_full")
            return
        lane = (topic, partition)
        frames = self._waiting.setdefault(lane, {}).setdefault(recipient, [])
        if replace:
            self._size -= sum(map(len, frames))
            frames.clear()
        frames.append(records.frame(event))
        self._size += len(frames[-1])
        if self._size > _CONGESTED:
            self.relieved.clear()
        if lane not in self._writers:
            self._writers[lane] = asyncio.create_task(self._write(lane))

    async def _write(self, lane: _Lane) -> None:
        try:
            while lane in self._waiting:
                if (pause := self._next_write.pop(lane, 0) - time.monotonic()) > 0:
                    await asyncio.sleep(pause)
                await self._write_once(lane, self._waiting.pop(lane))
        finally:
            del self._writers[lane]

    async def _write_once(self, lane: _Lane, waiting: dict[str, list[bytes]]) -> None:
        topic, partition = lane
        events = sum(map(len, waiting.values()))
        if events >= _BUSY_BATCH_EVENTS:
            self._next_write[lane] = time.monotonic() + _BUSY_LINGER_SECONDS
        try:
            await self._producer.write(topic, partition, list(self._records(topic, waiting)))
        except asyncio.CancelledError:
            count_drop("shutdown", events)
            raise
        except Exception as error:  # never written again: the first write may have arrived
            count_drop("write_failed", events)
            log.error("cannot write to %s: %r", topic, error)
        finally:
            self._size -= sum(len(frame) for frames in waiting.values() for frame in frames)
            if self._size <= _CONGESTED:
                self.relieved.set()

    def _records(self, topic: str, waiting: dict[str, list[bytes]]) -> Iterator[tuple[bytes, Headers]]:
        for recipient, frames in waiting.items():
            headers = [(RECIPIENT_HEADER, recipient.encode())]
            start = size = 0
            for end, frame in enumerate(frames, 1):
                size += len(frame)
                if size >= _RECORD_SIZE or end == len(frames):
                    yield records.seal(frames[start:end], self._keys, topic, recipient), headers
                    start, size = end, 0

    async def close(self) -> None:
        if self._writers:
            await asyncio.wait(self._writers.values(), timeout=3)
        for writer in list(self._writers.values()):
            writer.cancel()
        count_drop("shutdown", sum(len(frames) for waiting in self._waiting.values() for frames in waiting.values()))
        await self._producer.close()
