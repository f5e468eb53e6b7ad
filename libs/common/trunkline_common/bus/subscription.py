"""One FastStream subscriber, set up to hand over raw batches, and to show whether it is still reading."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from aiokafka import ConsumerRecord
from faststream import AckPolicy
from faststream.kafka import KafkaBroker
from faststream.message import StreamMessage
from faststream.security import BaseSecurity, SASLPlaintext, SASLScram256, SASLScram512

from .topics import CLIENT_ID

Batch = Sequence[ConsumerRecord]
# After a poll that times out empty, FastStream sleeps for as long again. So a poll must never time out.
_NEVER_MS = 10**12
_METADATA_MAX_AGE_MS = 2000  # how soon a group notices added partitions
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


class Subscription:
    def __init__(
        self, connection: dict[str, Any], handler: Callable[[Batch], Awaitable[None]], *topics: str, **options: Any
    ) -> None:
        self._error: Exception | None = None
        self._fetched_at: dict[object, int | None] = {}
        self._broker = KafkaBroker(
            connection["bootstrap_servers"],
            security=_security(connection),
            client_id=CLIENT_ID,
            consumer_only=True,
            request_timeout_ms=10_000,
            metadata_max_age_ms=_METADATA_MAX_AGE_MS,
            graceful_timeout=3,
            apply_types=False,
            logger=self,
            parser=_parse,
            decoder=_decode,
        )
        self._subscriber: Any = self._broker.subscriber(
            *topics, batch=True, batch_timeout_ms=_NEVER_MS, ack_policy=AckPolicy.MANUAL, no_reply=True, **options
        )
        self._subscriber(handler)

    @property
    def consumer(self) -> Any:
        return self._subscriber.consumer

    async def start(self) -> None:
        await self._broker.start()

    async def stop(self) -> None:
        await self._broker.stop()

    def log(self, level: int, message: Any, /, *, exc_info: Any = None, extra: Any = None) -> None:
        """This object is FastStream's logger, since FastStream only logs a consumer's errors and retries for ever."""
        if isinstance(exc_info, Exception):
            self._error = exc_info

    def has_fetched(self) -> bool:
        """Whether each partition has had a fetch answered since this was last true. Raises the consumer's error.

        A broker answers a fetch twice a second even with no records, and none is sent while records lie unread.
        """
        if self._error:
            raise self._error
        latest = {partition: self.consumer.last_poll_timestamp(partition) for partition in self.consumer.assignment()}
        if any(at == self._fetched_at.get(partition) for partition, at in latest.items()):
            return False
        self._fetched_at = latest
        return True
