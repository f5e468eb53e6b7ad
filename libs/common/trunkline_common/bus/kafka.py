"""The bus on Kafka."""

import asyncio
import logging
import random
import zlib
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import msgspec
from aiokafka import ConsumerRecord

from ..audit import AuditEvent
from ..events import Call, Event, Heartbeat
from ..keys import BrokenSeal, Keyring
from ..settings import KafkaSettings
from . import records
from .audit_queue import AuditHandler, AuditQueue, insist
from .base import INLINE_LIMIT, Address
from .bodies import Bodies
from .outbox import DROPPED, RECIPIENT_HEADER, Outbox
from .producer import Producer
from .readers import Batch, Commit, Readers
from .topics import GROUPS, TOPICS, connection, prefixed

log = logging.getLogger(__name__)

_EVERYONE = "*"
_CLOUDEVENT = ("content-type", b"application/cloudevents+json")
_SIGNATURE_HEADER = "trunkline-signature"


class KafkaBus:
    def __init__(self, settings: KafkaSettings, keys: Keyring) -> None:
        self._settings = settings
        self._keys = keys
        self._topics = {name: prefixed(settings, name) for name in TOPICS}
        self._partitions: dict[str, int] = {}
        self._connection = connection(settings)
        self._producer = Producer(self._connection)
        self._bulk_producer = Producer(self._connection)
        self._outbox = Outbox(self._producer, keys)
        self._readers = Readers(self._connection)
        self._audit = AuditQueue()
        self._bodies: Bodies | None = None

    async def start(self) -> None:
        # Asking for every topic's metadata creates none by accident, and shows only those that we may use.
        metadata = await (await self._producer.client()).client.fetch_all_metadata()
        self._partitions = {
            name: len(metadata.partitions_for_topic(topic) or ()) for name, topic in self._topics.items()
        }
        for name in ("presence", "audit"):
            self._partition_count(name)
        self._bodies = Bodies(
            self._topics["bodies"], self._partitions["bodies"], self._bulk_producer, self._connection, self._keys
        )
        await self._readers.start()
        self._audit.deliver_to(self._write_audit)

    def _partition_count(self, name: str) -> int:
        if not self._partitions[name]:
            raise ConnectionError(f"Kafka has no topic {self._topics[name]} for this user; run `trunkline migrate`")
        return self._partitions[name]

    async def stop(self) -> None:
        await asyncio.gather(self._outbox.close(), self._audit.close())
        await self._bulk_producer.close()
        with suppress(TimeoutError):
            async with asyncio.timeout(5):
                await self._readers.stop()
                if self._bodies:
                    await self._bodies.close()

    @property
    def congested(self) -> bool:
        return not self._outbox.relieved.is_set()

    async def relief(self) -> None:
        await self._outbox.relieved.wait()

    def _deliver(self, record: ConsumerRecord, recipient: str, handler: Callable[[Any], None]) -> None:
        try:
            for event in records.events(record.value, self._keys, record.topic, recipient):
                try:
                    handler(event)
                except Exception:
                    log.exception("cannot handle a %s event", event.event)
        except BrokenSeal:
            DROPPED.labels("broken_seal").inc()
            log.warning("a record on %s is forged, or is sealed with a key not in TRUNKLINE_BUS_KEYS", record.topic)

    async def _follow(self, name: str, partition: int, recipient: str, handler: Callable[[Any], None]) -> None:
        mine = (RECIPIENT_HEADER, recipient.encode())

        def receive(batch: Batch) -> None:
            for record in batch:
                if mine in record.headers:
                    self._deliver(record, recipient, handler)

        await self._readers.follow(self._topics[name], partition, receive)

    async def open_mailbox(self, topic: str, instance: str, handler: Callable[[Event], None]) -> Address:
        address = Address(topic, random.randrange(self._partition_count(topic)), instance)
        await self._follow(topic, address.partition, instance, handler)
        return address

    def send(self, to: Address, event: Event) -> None:
        self._outbox.put(self._topics[to.topic], to.partition, to.instance, event)

    def submit(self, call: Call) -> None:
        # Sealed for its partition, so that a copy cannot be slipped to a dispatcher that has not seen the original.
        partition = zlib.crc32(call.owner.encode()) % self._partition_count("calls")
        self._outbox.put(self._topics["calls"], partition, str(partition), call)

    async def take_calls(self, handler: Callable[[Call], None]) -> Callable[[], Awaitable[None]]:
        async def receive(batch: Batch, commit: Commit) -> None:
            if not await commit():  # another dispatcher may get this batch
                DROPPED.labels("commit_failed").inc(len(batch))
                return
            for record in batch:
                self._deliver(record, str(record.partition), handler)

        group = prefixed(self._settings, GROUPS["calls"])
        return await self._readers.share(self._topics["calls"], group, receive, urgent=True)

    async def stow(self, event: Event) -> None:
        if len(event.body) > INLINE_LIMIT and self._bodies:
            event.stowed, event.body = await self._bodies.write(event.body), b""

    async def fetch(self, event: Event) -> bytes:
        return await self._bodies.read(event.stowed) if event.stowed and self._bodies else event.body

    def announce(self, heartbeat: Heartbeat) -> None:
        self._outbox.put(self._topics["presence"], 0, _EVERYONE, heartbeat, replace=True)

    async def watch_presence(self, handler: Callable[[Heartbeat], None]) -> None:
        await self._follow("presence", 0, _EVERYONE, handler)

    def audit(self, event: AuditEvent) -> None:
        self._audit.put(event)

    async def _write_audit(self, events: list[AuditEvent]) -> None:
        values = map(msgspec.json.encode, events)
        signed = [
            (value, [_CLOUDEVENT, (_SIGNATURE_HEADER, self._keys.sign(value).hex().encode())]) for value in values
        ]
        await self._bulk_producer.write(self._topics["audit"], random.randrange(self._partitions["audit"]), signed)

    async def take_audit(self, handler: AuditHandler) -> None:
        async def receive(batch: Batch, commit: Commit) -> None:
            if events := [event for event in map(self._read_audit, batch) if event]:
                await insist(handler, events)
            await commit()

        group = prefixed(self._settings, GROUPS["audit"])
        await self._readers.share(self._topics["audit"], group, receive, urgent=False)

    def _read_audit(self, record: ConsumerRecord) -> AuditEvent | None:
        with suppress(ValueError, msgspec.DecodeError):
            signature = bytes.fromhex((dict(record.headers).get(_SIGNATURE_HEADER) or b"").decode())
            if self._keys.verify(record.value or b"", signature):
                return msgspec.json.decode(record.value, type=AuditEvent)
        DROPPED.labels("broken_seal").inc()
        return None
