"""An idempotent Kafka producer that replaces itself when it breaks."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from aiokafka import AIOKafkaProducer
from aiokafka.errors import (
    ClusterAuthorizationFailedError,
    InvalidTimestampError,
    KafkaError,
    ProducerClosed,
    TopicAuthorizationFailedError,
    UnknownTopicOrPartitionError,
)

Headers = list[tuple[str, bytes]]

_ADVICE = {
    TopicAuthorizationFailedError: "grant the ACLs of `trunkline kafka plan`",
    ClusterAuthorizationFailedError: "let this user write idempotently",
    InvalidTimestampError: "this machine's clock is too far from the broker's",
}
"""The errors that the next write to the topic would meet too."""


class Producer:
    def __init__(self, connection: dict[str, Any], refusals: dict[str, str]) -> None:
        """`refusals` is kept up to date with why Kafka refuses writes, by topic."""
        self._connection = connection
        self._refusals = refusals
        self._client: AIOKafkaProducer | None = None
        self._unconfirmed: dict[asyncio.Future[Any], tuple[str, float]] = {}  # each delivery's topic, and its start
        self._connecting = asyncio.Lock()

    async def _connect(self) -> AIOKafkaProducer:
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
        client = self._client or await self._connect()
        unconfirmed = self._unconfirmed
        if not _has_partition(client, topic, partition):  # it may have been added since the client last asked
            await client.client.force_metadata_update()
            if not _has_partition(client, topic, partition):
                raise UnknownTopicOrPartitionError(f"{topic}-{partition}")
        sent: list[asyncio.Future[Any]] = []
        try:
            for value, headers in records:
                sent.append(await client.send(topic, value, partition=partition, headers=headers))
                unconfirmed[sent[-1]] = topic, time.monotonic()
            offsets: list[int] = [(await delivery).offset for delivery in sent]
        except KafkaError as error:
            if advice := _ADVICE.get(type(error)):
                self._refusals[topic] = f"Kafka refuses writes to {topic}: {advice}"
            # aiokafka retries what it can. Any other error leaves a gap in the sequence numbers, so start afresh.
            if self._client is client:
                await self.close()
            raise
        finally:
            for delivery in sent:
                del unconfirmed[delivery]
                if not delivery.cancel() and not delivery.cancelled():
                    delivery.exception()  # or asyncio logs the same error once for each record
        self._refusals.pop(topic, None)
        return offsets[-1]

    def stuck_topic(self, seconds: float) -> str | None:
        """A topic to which a write has been unconfirmed for longer than this."""
        long_ago = time.monotonic() - seconds
        return next((topic for topic, since in self._unconfirmed.values() if since < long_ago), None)

    async def close(self) -> None:
        """Writes that are not confirmed within a moment fail. The next write connects afresh."""
        client, self._client = self._client, None
        unconfirmed, self._unconfirmed = self._unconfirmed, {}
        if client:
            await _close(client)
        for delivery in unconfirmed:
            if not delivery.done():
                delivery.set_exception(ProducerClosed())


def _has_partition(client: AIOKafkaProducer, topic: str, partition: int) -> bool:
    return partition in (client.client.cluster.partitions_for_topic(topic) or ())


async def _close(client: AIOKafkaProducer) -> None:
    with suppress(TimeoutError, KafkaError):
        # Stopping waits for as long as the broker is down, and cancelling it would leave the connections open.
        async with asyncio.timeout(2):
            await asyncio.shield(client.stop())
