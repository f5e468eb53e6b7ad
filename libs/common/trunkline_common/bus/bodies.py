"""Large messages on Kafka. They travel in chunks, on a topic and connections that small ones do not use."""

import asyncio
import io
import os
import random

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError

from ..base.errors import Refusal
from ..base.keys import BrokenSeal, Keyring
from ..protocol.events import BodyRef
from .base import BUS_UNAVAILABLE
from .metadata import TopicMetadata
from .producer import Producer

_CHUNK_BYTES = 512 * 1024
_MAX_CONSUMERS = 8
_TIMEOUT_SECONDS = 20


class BodyStore:
    def __init__(self, topic: str, metadata: TopicMetadata, producer: Producer, keys: Keyring) -> None:
        self._topic = topic
        self._metadata = metadata
        self._producer = producer
        self._keys = keys
        self._idle: list[AIOKafkaConsumer] = []
        self._concurrency = asyncio.Semaphore(_MAX_CONSUMERS)

    async def write(self, body: bytes) -> BodyRef:
        partition = random.randrange(self._metadata.partitions("bodies") or 1)
        ref = BodyRef(id=os.urandom(16).hex(), size=len(body), partition=partition, offsets=[])
        try:
            for index, start in enumerate(range(0, len(body), _CHUNK_BYTES)):
                chunk = self._keys.seal(body[start : start + _CHUNK_BYTES], f"body {ref.id} {index}")
                async with asyncio.timeout(_TIMEOUT_SECONDS):
                    ref.offsets.append(await self._producer.write(self._topic, ref.partition, [(chunk, [])]))
        except (KafkaError, TimeoutError) as error:
            raise Refusal(BUS_UNAVAILABLE, "A large message could not be written to Kafka.") from error
        return ref

    async def read(self, ref: BodyRef) -> bytes:
        body = io.BytesIO()
        try:
            for index, offset in enumerate(ref.offsets):
                async with self._concurrency, asyncio.timeout(_TIMEOUT_SECONDS):  # per chunk, so that bodies take turns
                    sealed = await self._read_record(TopicPartition(self._topic, ref.partition), offset)
                body.write(self._keys.open(sealed, f"body {ref.id} {index}"))
        except (KafkaError, TimeoutError, BrokenSeal) as error:
            raise Refusal(BUS_UNAVAILABLE, "A large message could not be read from Kafka.") from error
        return body.getvalue()

    async def _read_record(self, partition: TopicPartition, offset: int) -> bytes:
        consumer = self._idle.pop() if self._idle else None
        try:
            if consumer is None:
                consumer = AIOKafkaConsumer(
                    **self._metadata.connection,
                    auto_offset_reset="none",
                    max_partition_fetch_bytes=_CHUNK_BYTES,
                    fetch_max_wait_ms=10,
                )
                await consumer.start()
            if partition not in consumer.assignment():
                known = range(self._metadata.partitions("bodies"))
                partitions = {partition, *(TopicPartition(self._topic, number) for number in known)}
                consumer.assign(partitions)
                for other in partitions:
                    consumer.seek(other, 0)
                consumer.pause(*partitions)
            consumer.seek(partition, offset)
            consumer.resume(partition)
            # Not `getone`: it leaves the fetched bytes in a reference cycle, which is collected too late.
            while not (fetched := await consumer.getmany(partition, timeout_ms=1000 * _TIMEOUT_SECONDS)):
                pass
            value: bytes = fetched[partition][0].value
            consumer.pause(partition)
        except BaseException:
            if consumer:
                await consumer.stop()
            raise
        self._idle.append(consumer)
        return value

    async def close(self) -> None:
        await asyncio.gather(*(consumer.stop() for consumer in self._idle))
