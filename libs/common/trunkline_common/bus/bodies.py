"""Large messages on Kafka. They travel in chunks, on a topic and connections that small ones do not use."""

import asyncio
import io
import os
import random
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError

from ..base.errors import Refusal
from ..base.keys import BrokenSeal, Keyring
from ..protocol.events import BodyRef
from .base import BUS_UNAVAILABLE
from .metadata import Metadata
from .producer import Producer

_CHUNK = 512 * 1024
_READERS = 8
_CHUNK_TIMEOUT = 20


class Bodies:
    def __init__(
        self, topic: str, metadata: Metadata, producer: Producer, connection: dict[str, Any], keys: Keyring
    ) -> None:
        self._topic = topic
        self._metadata = metadata
        self._producer = producer
        self._connection = connection
        self._keys = keys
        self._idle: list[AIOKafkaConsumer] = []
        self._turn = asyncio.Semaphore(_READERS)

    async def write(self, body: bytes) -> BodyRef:
        partition = random.randrange(self._metadata.partitions("bodies") or 1)
        ref = BodyRef(id=os.urandom(16).hex(), size=len(body), partition=partition, offsets=[])
        try:
            for index, start in enumerate(range(0, len(body), _CHUNK)):
                chunk = self._keys.seal(body[start : start + _CHUNK], f"body {ref.id} {index}")
                async with asyncio.timeout(_CHUNK_TIMEOUT):
                    ref.offsets.append(await self._producer.write(self._topic, ref.partition, [(chunk, [])]))
        except (KafkaError, TimeoutError) as error:
            raise Refusal(BUS_UNAVAILABLE, "A large message could not be written to Kafka.") from error
        return ref

    async def read(self, ref: BodyRef) -> bytes:
        body = io.BytesIO()
        try:
            for index, offset in enumerate(ref.offsets):
                async with self._turn, asyncio.timeout(_CHUNK_TIMEOUT):  # by the chunk, so that readers take turns
                    sealed = await self._read_record(TopicPartition(self._topic, ref.partition), offset)
                body.write(self._keys.open(sealed, f"body {ref.id} {index}"))
        except (KafkaError, TimeoutError, BrokenSeal) as error:
            raise Refusal(BUS_UNAVAILABLE, "A large message could not be read from Kafka.") from error
        return body.getvalue()

    async def _read_record(self, partition: TopicPartition, offset: int) -> bytes:
        reader = self._idle.pop() if self._idle else None
        try:
            if reader is None:
                reader = AIOKafkaConsumer(
                    **self._connection, auto_offset_reset="none", max_partition_fetch_bytes=_CHUNK, fetch_max_wait_ms=10
                )
                await reader.start()
            if partition not in reader.assignment():
                known = range(self._metadata.partitions("bodies"))
                partitions = {partition, *(TopicPartition(self._topic, number) for number in known)}
                reader.assign(partitions)
                for other in partitions:
                    reader.seek(other, 0)
                reader.pause(*partitions)
            reader.seek(partition, offset)
            reader.resume(partition)
            # `getone` leaves the fetched bytes in a reference cycle, and too few objects to set the collector off.
            while not (fetched := await reader.getmany(partition, timeout_ms=1000 * _CHUNK_TIMEOUT)):
                pass
            value: bytes = fetched[partition][0].value
            reader.pause(partition)
        except BaseException:
            if reader:
                await reader.stop()
            raise
        self._idle.append(reader)
        return value

    async def close(self) -> None:
        await asyncio.gather(*(reader.stop() for reader in self._idle))
