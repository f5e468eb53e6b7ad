"""Whatever the bus loses is counted under its cause, and a failure leaves nothing held."""

import asyncio
import struct
from contextlib import contextmanager

from prometheus_client import REGISTRY

from testbed.wait import eventually
from trunkline_common.base.keys import Keyring
from trunkline_common.base.loops import Loops
from trunkline_common.bus import audit_queue, outbox, records
from trunkline_common.protocol.events import Address, Detach

KEYS = Keyring(["k" * 32])
EVENT = Detach(call="1")


@contextmanager
def drops(number, cause, metric="trunkline_bus_dropped_total"):
    before = REGISTRY.get_sample_value(metric, {"cause": cause})
    yield
    assert REGISTRY.get_sample_value(metric, {"cause": cause}) == before + number


def test_an_invalid_event_is_counted_and_its_neighbours_arrive():
    envelopes = [b"not JSON", b'{"event": "call"}', b'{"event": "of a later version"}']
    invalid = [struct.pack(">II", len(envelope), 0) + envelope for envelope in envelopes]
    record = records.seal([records.frame(EVENT), *invalid, records.frame(EVENT)], KEYS, "topic", "me")
    with drops(3, "invalid_event"):
        assert [event.call for event in records.events(record, KEYS, "topic", "me")] == ["1", "1"]


async def test_an_event_for_nobody_or_for_a_handler_that_raises_is_counted(node):
    address = await node.bus.open_mailbox("proxy", "broken", lambda event: 1 / 0)
    with drops(1, "handler_failed"), drops(1, "no_recipient"):
        node.bus.send(address, EVENT)
        node.bus.send(Address("proxy", 0, "nobody"), EVENT)
        await asyncio.sleep(0)


async def test_a_write_that_fails_in_any_way_counts_its_events_and_frees_their_room(monkeypatch):
    class BrokenProducer:
        async def write(self, topic, partition, records):
            raise AssertionError("Unrecognized partition")

    monkeypatch.setattr(outbox, "_CONGESTED_BYTES", 0)
    box = outbox.Outbox(BrokenProducer(), KEYS)
    with drops(2, "write_failed"):
        box.put("topic", 0, "one", EVENT)
        box.put("topic", 0, "other", EVENT)
        assert not box.has_capacity.is_set()
        await eventually(box.has_capacity.is_set, timeout=5)


async def test_audit_events_that_overflow_or_are_left_at_shutdown_are_counted(monkeypatch):
    monkeypatch.setattr(audit_queue, "_MAX_EVENTS", 3)
    monkeypatch.setattr(audit_queue, "_CLOSE_TIMEOUT", 0.05)
    queue, loops, metric = audit_queue.AuditQueue(), Loops(), "trunkline_audit_dropped_total"
    queue.deliver_to(lambda events: asyncio.Future(), loops)
    with drops(2, "queue_full", metric), drops(3, "shutdown", metric):
        for event in range(5):
            queue.put(event)
        await queue.close()
    assert not loops.cause
