"""Queues events for Kafka. Whatever gathers for one recipient while a write is in flight goes out as one record."""

import asyncio
import logging
import time
from collections.abc import Iterator

from aiokafka.errors import KafkaError
from prometheus_client import Counter

from ..events import Event
from ..keys import Keyring
from . import records
from .producer import Headers, Producer

log = logging.getLogger(__name__)

DROPPED = Counter("trunkline_bus_dropped", "Records or events lost, by `cause`.", ["cause"])
RECIPIENT_HEADER = "to"
_RECORD_SIZE = 256 * 1024
_CROWD, _PACE = 3, 0.008
"""A write of this many events shows load, and the lane's next one then begins no sooner than this long after it."""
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
            DROPPED.labels("outbox_full").inc()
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
        topic, partition = lane
        try:
            while lane in self._waiting:
                if (pause := self._next_write.pop(lane, 0) - time.monotonic()) > 0:
                    await asyncio.sleep(pause)
                waiting = self._waiting.pop(lane)
                if sum(map(len, waiting.values())) >= _CROWD:
                    self._next_write[lane] = time.monotonic() + _PACE
                try:
                    await self._producer.write(topic, partition, list(self._records(topic, waiting)))
                except KafkaError as error:  # never written again: the first write may have arrived
                    DROPPED.labels("write_failed").inc()
                    log.error("cannot write to %s: %r", topic, error)
                self._size -= sum(len(frame) for frames in waiting.values() for frame in frames)
                if self._size <= _CONGESTED:
                    self.relieved.set()
        finally:
            del self._writers[lane]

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
        await self._producer.close()
