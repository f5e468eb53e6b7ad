"""The time that instances agree on, and the deadlines that go by it."""

import time

import pytest

from tests.support.calls import new_call
from trunkline_common.base import clock
from trunkline_common.calls.deduplicator import Deduplicator


@pytest.fixture(autouse=True)
def _no_correction(monkeypatch):
    monkeypatch.setattr(clock, "_correction", 0.0)


def correction_after(*rounds):
    """Each round gives the age of each instance's heartbeat at its arrival, by our clock."""
    peers = clock.PeerClocks("me")
    for ages in rounds:
        for instance, age in ages.items():
            peers.observe(instance, time.time() - age)
    return round(clock.now() - time.time())


def test_the_majority_has_the_time():
    assert correction_after({"a": 30, "b": 30, "me": 0}) == -30
    assert correction_after({"a": 30, "b": 0, "me": 0}) == 0


def test_both_halves_of_a_tie_choose_the_same_clock():
    assert (correction_after({"behind": 30, "me": 0}), correction_after({"ahead": -30, "me": 0})) == (-30, 0)


def test_a_backlog_of_heartbeats_is_not_a_wrong_clock():
    backlog = [{"a": 60, "b": 60, "me": 60}] * 10
    assert correction_after(*backlog) == 0
    assert correction_after({"a": 0, "b": 0, "me": 0}, {"a": 60, "b": 60, "me": 0}) == 0


async def test_a_call_is_remembered_although_the_clock_jumps_ahead_and_back(call_client, monkeypatch):
    seen, first = Deduplicator(), new_call(call_client)
    assert not seen.is_duplicate(first)
    with monkeypatch.context() as jumped:
        jumped.setattr(time, "time", lambda: first.created + 3600)
        assert not seen.is_duplicate(new_call(call_client))
    assert seen.is_duplicate(first)
