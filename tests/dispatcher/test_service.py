"""A dispatcher that has lost the database while its peer has not."""

import time

import pytest

from testbed.wait import eventually
from trunkline_common.protocol.events import Heartbeat
from trunkline_dispatcher.service import Dispatcher


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
async def test_it_leaves_the_calls_to_its_peer_until_it_has_the_database_again(node, store, monkeypatch):
    takers = []

    async def take_calls(handler):
        async def leave():
            takers.remove(handler)

        takers.append(handler)
        return leave

    def takers_beside_a_ready_peer():
        node.bus.announce(Heartbeat(service=node.name, instance="peer", state="ready", sent=time.time()))
        return len(takers)

    monkeypatch.setattr(node, "store", store)  # for the counts of quotas only: the catalog is never loaded
    monkeypatch.setattr(node.bus, "take_calls", take_calls)
    await Dispatcher(node).start()
    node.presence.enter("ready")
    await eventually(lambda: takers_beside_a_ready_peer() == 0)
    [own] = (beat for beat in node.presence.instances(node.name) if beat.instance == node.id)
    assert (own.state, own.fault) == ("draining", "the database is unreachable")
    monkeypatch.setattr(node.catalog, "_checked_at", time.monotonic())
    await eventually(lambda: takers_beside_a_ready_peer() == 1)
