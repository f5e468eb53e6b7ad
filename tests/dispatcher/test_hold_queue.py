"""Calls for an executor that has gone quiet. The test sends every heartbeat, so it decides how time passes."""

from types import SimpleNamespace

import pytest

from tests.support.calls import CALLER
from trunkline_common.base.errors import Failure
from trunkline_common.bus import presence as presences
from trunkline_common.bus.presence import MISSED_BEATS, Presence
from trunkline_common.protocol.events import Heartbeat
from trunkline_dispatcher.hold_queue import MAX_BYTES, HoldQueue


class Scene:
    def __init__(self):
        self.presence = Presence(self, "dispatcher", "me", "", lambda: None)
        self.released = []
        self.hold_queue = HoldQueue(self.presence, self.released.append)

    async def watch_presence(self, handler):
        self._hear = handler

    def announce(self, heartbeat):
        pass

    def beat(self, *instances, times=1):
        for instance in instances * times:
            self._hear(Heartbeat(service="proxy", instance=instance, state="ready", sent=0))


def held(queue, call, executor):
    if should := queue.should_hold(executor):
        queue.hold(call, executor)
    return should


@pytest.fixture
async def scene(monkeypatch):
    monkeypatch.setattr(presences, "INTERVAL", 0)
    scene = Scene()
    await scene.presence.start()
    scene.beat("me", "quiet", "well")
    scene.beat("me", "well", times=3)
    return scene


def call(body=b""):
    return SimpleNamespace(body=body, caller=CALLER)


async def test_a_peer_is_not_quiet_for_beating_before_the_observer_in_one_round_and_after_it_in_the_next(scene):
    scene.beat("well", "me", "me")
    assert not held(scene.hold_queue, call(), "well")
    scene.beat("me")
    assert held(scene.hold_queue, call(), "well")


async def test_calls_go_on_in_order_once_their_executor_is_heard(scene):
    calls = [call(b"first"), call(b"second")]
    assert all(held(scene.hold_queue, each, "quiet") for each in calls)
    scene.beat("me", "well")
    assert (scene.released, len(scene.hold_queue)) == ([], 2)
    scene.beat("quiet")
    assert (scene.released, len(scene.hold_queue)) == (calls, 0)
    assert not held(scene.hold_queue, call(), "quiet")


async def test_a_dead_executors_calls_are_dispatched_when_it_can_no_longer_be_chosen(scene):
    choices = []
    hold_queue = HoldQueue(
        scene.presence, lambda _: choices.append({p.instance for p in scene.presence.instances("proxy")})
    )
    assert held(hold_queue, call(), "quiet")
    scene.beat("me", "well", times=MISSED_BEATS)
    assert choices == [{"me", "well"}]


async def test_a_full_lobby_refuses_calls_as_not_started_until_it_has_room(scene):
    large = call(bytes(MAX_BYTES // 2))
    assert held(scene.hold_queue, large, "quiet")
    with pytest.raises(Failure) as refusal:
        held(scene.hold_queue, large, "quiet")
    assert (refusal.value.reason.name, refusal.value.outcome) == ("overloaded", "not_started")
    assert not held(scene.hold_queue, large, "well")
    scene.beat("quiet")
    scene.beat("me", times=3)
    assert held(scene.hold_queue, large, "quiet")


async def test_a_closed_lobby_keeps_nothing(scene):
    waiting = call()
    assert held(scene.hold_queue, waiting, "quiet")
    scene.hold_queue.close()
    assert scene.released == [waiting]
    assert not held(scene.hold_queue, call(), "quiet")
