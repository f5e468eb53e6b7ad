"""What an executor does with calls that come late, twice, or from a gateway that is gone. The test plays the rest."""

import asyncio
import time

import pytest

from testbed.wait import eventually
from tests.support.calls import SERVER, new_call
from trunkline_common.base.errors import INTERNAL, Failure, Refusal
from trunkline_common.bus import presence
from trunkline_common.protocol.caller import Caller
from trunkline_common.protocol.endpoint import Response
from trunkline_common.protocol.events import Address
from trunkline_executor import executions, replay
from trunkline_executor import executor as executors


class Waiting:
    """An endpoint that answers only once it is released."""

    def __init__(self):
        self.started = self.ended = 0
        self.released = asyncio.Event()

    async def handle(self, request, stream):
        self.started += 1
        stream.open()
        try:
            await self.released.wait()
            return Response()
        finally:
            self.ended += 1


@pytest.fixture
async def endpoint(node, monkeypatch):
    monkeypatch.setattr(node.catalog, "by_uid", lambda kind, uid: SERVER)
    monkeypatch.setattr(node.catalog, "_checked_at", time.monotonic())
    endpoint = Waiting()
    executor = endpoint.executor = executors.Executor(node, lambda server: endpoint)
    await executor.start()
    yield endpoint
    await executor.stop()


async def test_a_stream_ends_if_its_gateway_was_dead_before_it_began(node, call_client, endpoint, monkeypatch):
    monkeypatch.setattr(presence, "INTERVAL", 0.01)
    monkeypatch.setattr(executions, "RECONNECT_SECONDS", 0)
    call = new_call(call_client, "GET")
    call.reply_to = Address("replies", 0, "gateway-forgotten/0000")
    node.bus.send(node.presence.mailbox, call)
    await eventually(lambda: endpoint.ended, "the stream to end")


async def test_a_copy_of_a_call_and_a_call_past_its_deadline_run_nothing(node, call_client, endpoint):
    first, late = new_call(call_client, "GET"), new_call(call_client, "GET")
    late.start_by = time.time() - 1
    pending = await call_client.publish(late, SERVER)
    for call in (first, first, late):
        node.bus.send(node.presence.mailbox, call)
    final = await call_client.next(pending, 10)
    assert (final.reason, final.outcome) == ("start_timeout", "not_started")
    assert endpoint.started == 1


async def test_a_caller_that_keeps_hanging_up_is_refused_before_it_fills_the_executor(node, call_client, endpoint):
    async def call_and_hang_up(**options):
        pending = await call_client.publish(new_call(call_client, **options), SERVER)
        node.bus.send(node.presence.mailbox, pending.call)
        first = await call_client.next(pending, 10)
        call_client.release(pending)
        return first.reason, first.outcome

    refused = ("too_many_abandoned", "not_started")
    assert [await call_and_hang_up() for _ in range(3)] == [(None, None), (None, None), refused]
    assert await call_and_hang_up(caller=Caller(org="acme", principal="app:b", uid="b", scheme="personal")) != refused
    endpoint.released.set()
    await eventually(lambda: endpoint.ended == 3)
    assert await call_and_hang_up() != refused


async def test_an_executor_that_has_lost_the_database_for_too_long_starts_nothing(
    node, call_client, endpoint, monkeypatch
):
    monkeypatch.setattr(node.catalog, "_max_age", 0)
    pending = await call_client.publish(new_call(call_client), SERVER)
    node.bus.send(node.presence.mailbox, pending.call)
    final = await call_client.next(pending, 10)
    assert (final.reason, final.outcome, endpoint.started) == ("store_unavailable", "not_started", 0)


async def test_a_stream_that_takes_over_another_does_not_point_at_what_that_one_delivered(node, call_client, endpoint):
    async def opened():
        pending = await call_client.publish(new_call(call_client, "GET"), SERVER)
        node.bus.send(node.presence.mailbox, pending.call)
        first = await call_client.next(pending, 10)
        call_client.release(pending)
        return first.part, first.seq

    assert [await opened(), await opened(), endpoint.started] == [("opened", 1), ("opened", 1), 1]


async def test_replies_that_never_left_the_gateway_outlast_those_that_did(node, call_client, endpoint, monkeypatch):
    async def resumes(pending):
        again = call_client.resume(new_call(call_client), SERVER, pending.executor, pending.call.id, 1)
        first = await call_client.next(again, 10)
        call_client.release(again)
        return first.reason != "stream_expired"

    unread, read = pending_calls = [await call_client.publish(new_call(call_client), SERVER) for _ in range(2)]
    for pending in pending_calls:
        node.bus.send(node.presence.mailbox, pending.call)
        await call_client.next(pending, 10)
    endpoint.released.set()
    while (await call_client.next(read, 10)).part != "final":
        pass
    await eventually(lambda: unread.ended)
    for pending in pending_calls:
        call_client.release(pending)
    await asyncio.sleep(0)
    monkeypatch.setattr(replay, "_KEEP_DELIVERED_SECONDS", 0)
    monkeypatch.setattr(replay, "_NEARLY_EMPTY_DIVISOR", 2**40)
    endpoint.executor._executions._replay.expire()
    assert [await resumes(unread), await resumes(read)] == [True, False]


async def test_calls_that_wait_for_a_hung_database_share_one_query(node, monkeypatch):
    queries, answered = [], asyncio.Event()

    async def hung():
        queries.append(1)
        await answered.wait()
        monkeypatch.setattr(type(node.catalog), "revision", 5)

    monkeypatch.setattr(node.catalog, "refresh", hung)
    waiting = asyncio.gather(*(node.catalog.reach(5) for _ in range(50)))
    await eventually(lambda: queries)
    answered.set()
    await waiting
    assert len(queries) == 1


async def test_a_call_ends_and_frees_its_place_whatever_fails_around_it(node, call_client, endpoint, monkeypatch):
    async def fail(revision):
        raise KeyError

    monkeypatch.setattr(node.catalog, "reach", fail)
    call = new_call(call_client)
    call.revision += 1
    pending = await call_client.publish(call, SERVER)
    node.bus.send(node.presence.mailbox, call)
    final = await call_client.next(pending, 10)
    assert (final.part, final.outcome) == ("final", "unknown")
    await asyncio.wait_for(endpoint.executor.drain(), 5)


def test_only_a_refusal_claims_that_a_call_is_safe_to_repeat():
    assert (Failure(INTERNAL, "").outcome, Refusal(INTERNAL, "").outcome) == ("unknown", "not_started")
