"""A Kafka reader that has stopped, and a group that leaves partitions unread, do not go unnoticed."""

import asyncio
import secrets

import pytest
from aiokafka import AIOKafkaConsumer
from aiokafka.admin import AIOKafkaAdminClient, NewPartitions

from testbed.wait import eventually
from trunkline_cli.operator.doctor.bus import examine
from trunkline_cli.operator.kafka_admin import existing_topics, prepare_topics
from trunkline_common.base.keys import Keyring
from trunkline_common.base.loops import Loops
from trunkline_common.base.settings import KafkaSettings
from trunkline_common.bus import consumers
from trunkline_common.bus.acls import USES
from trunkline_common.bus.kafka import KafkaBus
from trunkline_common.bus.topics import TOPICS
from trunkline_common.protocol.events import Detach

KEYS = Keyring(["k" * 32])


@pytest.fixture
async def admin(kafka):
    client = AIOKafkaAdminClient(bootstrap_servers=kafka)
    await client.start()
    yield client
    await client.close()


@pytest.fixture
async def settings(kafka, admin):
    settings = KafkaSettings(kafka_bootstrap=kafka, kafka_prefix=f"test-{secrets.token_hex(4)}", kafka_partitions=1)
    await prepare_topics(settings)

    async def all_there():
        return len(await existing_topics(admin, settings)) == len(TOPICS)

    await eventually(all_there)
    yield settings
    await admin.delete_topics([f"{settings.kafka_prefix}.{name}" for name in TOPICS])


async def test_a_reader_that_stops_is_named_and_goes_on_from_where_it_was(settings, monkeypatch):
    getmany, hung = AIOKafkaConsumer.getmany, []

    async def hang_the_first_consumer(consumer, *args, **options):
        if not hung:
            hung.append(consumer)
            await asyncio.Future()
        return await getmany(consumer, *args, **options)

    monkeypatch.setattr(AIOKafkaConsumer, "getmany", hang_the_first_consumer)
    monkeypatch.setattr(consumers, "STALLED_CHECKS", 2)
    bus, box = KafkaBus(settings, KEYS, USES["relay"]), []
    await bus.start(Loops())
    try:
        bus.send(await bus.open_mailbox("relay", "me", box.append), Detach(call="1"))
        assert (
            await eventually(bus.fault)
            == f"cannot read the topic {settings.kafka_prefix}.relay: its reader has stalled"
        )
        await eventually(lambda: box and not bus.fault())
        assert [event.call for event in box] == ["1"]
    finally:
        await bus.stop()


async def test_beside_an_old_dispatcher_migrate_adds_no_partition_and_the_doctor_finds_any(kafka, settings, admin):
    """A dispatcher of the first release looks for new partitions every five minutes, as this consumer does."""
    calls = f"{settings.kafka_prefix}.calls"
    async with AIOKafkaConsumer(calls, bootstrap_servers=kafka, group_id=f"{settings.kafka_prefix}.dispatcher"):
        report = await prepare_topics(settings.model_copy(update={"kafka_partitions": 3}))
        assert f"{calls} needs more partitions. Run this again once every replica has been upgraded." in report
        await admin.create_partitions({calls: NewPartitions(3)})

        async def faults():
            found = [finding async for finding in examine(settings, KEYS)]
            return [finding.detail for finding in found if (finding.check, finding.status) == ("topics", "FAIL")]

        assert await eventually(faults) == [f"Nobody reads 2 of the partitions of {calls}."]
