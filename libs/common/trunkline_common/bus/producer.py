"""An idempotent Kafka producer that replaces itself when it breaks."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

Headers = list[tuple[str, bytes]]


class Producer:
    def __init__(self, connection: dict[str, Any]) -> None:
        self._connection = connection
        self._client: AIOKafkaProducer | None = None
        self._connecting = asyncio.Lock()

    async def client(self) -> AIOKafkaProducer:
        async with self._connecting:
            if self._client is None:
                client = AIOKafkaProducer(
                    **self._connection, enable_idempotence=True, request_timeout_ms=10_000, max_batch_size=512 * 1024
                )
                try:
                    await client.start()
                except BaseException:
                    await _close(client)
                    raise
                self._client = client
            return self._client

    async def write(self, topic: str, partition: int, records: Sequence[tuple[bytes, Headers]]) -> int:
        """Write records in order and return the last one's offset. On KafkaError, they may or may not be written."""
        client = self._client or await self.client()
        try:
            sent = [await client.send(topic, value, partition=partition, headers=headers) for value, headers in records]
            offsets: list[int] = [(await delivery).offset for delivery in sent]
        except KafkaError:
            # Retriable errors are retried inside without end. What comes out has left a gap in the sequence numbers.
            if self._client is client:
                await self.close()
            raise
        return offsets[-1]

    async def close(self) -> None:
        client, self._client = self._client, None
        if client:
            await _close(client)


async def _close(client: AIOKafkaProducer) -> None:
    with suppress(TimeoutError, KafkaError):
        await asyncio.wait_for(client.stop(), 2)  # it waits for ever while the broker is down
