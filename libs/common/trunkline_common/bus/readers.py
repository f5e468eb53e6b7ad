"""FastStream subscribers, set up to hand over raw batches and to commit only when told."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from aiokafka import ConsumerRebalanceListener, ConsumerRecord
from aiokafka import TopicPartition as Partition
from aiokafka.errors import KafkaError
from faststream import AckPolicy
from faststream.kafka import KafkaBroker, TopicPartition
from faststream.message import StreamMessage
from faststream.security import BaseSecurity, SASLPlaintext, SASLScram256, SASLScram512

log = logging.getLogger(__name__)

Batch = Sequence[ConsumerRecord]
Commit = Callable[[], Awaitable[bool]]
# After a poll that times out empty, FastStream sleeps for as long again. So a poll must never time out.
_NEVER_MS = 10**12
_SASL = {"PLAIN": SASLPlaintext, "SCRAM-SHA-256": SASLScram256, "SCRAM-SHA-512": SASLScram512}


async def _parse(batch: Batch) -> StreamMessage[Batch]:
    return StreamMessage(raw_message=batch, body=b"", correlation_id="-", message_id="-")


async def _decode(message: StreamMessage[Batch]) -> Any:
    return message.raw_message


def _security(connection: dict[str, Any]) -> BaseSecurity:
    tls = connection.get("ssl_context")
    if mechanism := connection.get("sasl_mechanism"):
        credentials = connection["sasl_plain_username"], connection["sasl_plain_password"]
        return _SASL[mechanism](*credentials, ssl_context=tls, use_ssl=tls is not None)
    return BaseSecurity(ssl_context=tls)


class _Membership(ConsumerRebalanceListener):  # type: ignore[misc]
    """Holds a rebalance back while a batch is in hand, so that a commit is judged under the batch's own generation."""

    def __init__(self) -> None:
        self.busy = asyncio.Lock()
        self.joined = asyncio.Event()

    async def on_partitions_revoked(self, revoked: object) -> None:
        async with self.busy:
            pass

    async def on_partitions_assigned(self, assigned: object) -> None:
        self.joined.set()


class Readers:
    def __init__(self, connection: dict[str, Any]) -> None:
        self._broker = KafkaBroker(
            connection["bootstrap_servers"],
            security=_security(connection),
            consumer_only=True,
            request_timeout_ms=10_000,
            graceful_timeout=3,
            apply_types=False,
            logger=None,
            parser=_parse,
            decoder=_decode,
        )

    async def start(self) -> None:
        await self._broker.start()

    async def stop(self) -> None:
        await self._broker.stop()

    def _subscriber(self, *topics: str, **options: Any) -> Any:
        return self._broker.subscriber(
            *topics, batch=True, batch_timeout_ms=_NEVER_MS, ack_policy=AckPolicy.MANUAL, no_reply=True, **options
        )

    async def follow(self, topic: str, partition: int, handler: Callable[[Batch], None]) -> None:
        """Read one partition from its end, outside any group. Returns once nothing written later can be missed."""
        subscriber = self._subscriber(partitions=[TopicPartition(topic, partition)], auto_offset_reset="latest")

        async def receive(batch: Batch) -> None:
            handler(batch)

        subscriber(receive)
        await subscriber.start()
        await subscriber.consumer.position(Partition(topic, partition))

    async def share(
        self, topic: str, group: str, handler: Callable[[Batch, Commit], Awaitable[None]], *, urgent: bool
    ) -> Callable[[], Awaitable[None]]:
        """Read as a member of a group. Returns, once it has joined, the way to leave."""
        membership = _Membership()
        subscriber = self._subscriber(
            topic,
            group_id=group,
            listener=membership,
            auto_offset_reset="earliest",
            session_timeout_ms=6000,  # the least that a broker accepts by default
            heartbeat_interval_ms=500,
            rebalance_timeout_ms=6000,
            fetch_max_wait_ms=100 if urgent else 500,  # a partition left out of a fetch waits that long
            max_records=2000,
        )

        async def receive(batch: Batch) -> None:
            async def commit() -> bool:
                try:
                    await subscriber.consumer.commit({Partition(topic, r.partition): r.offset + 1 for r in batch})
                except KafkaError as error:
                    log.warning("cannot commit on %s: %s", topic, type(error).__name__)
                    return False
                return True

            async with membership.busy:
                await handler(batch, commit)

        subscriber(receive)
        await subscriber.start()
        await membership.joined.wait()
        leave: Callable[[], Awaitable[None]] = subscriber.stop
        return leave
