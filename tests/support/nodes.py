"""Fixtures for a node on the in-memory bus, with no service around it."""

import pytest

from trunkline_common.base.settings import Settings
from trunkline_common.bus.memory import MemoryBus
from trunkline_common.calls.client import CallClient
from trunkline_common.service.node import Node, Shared


@pytest.fixture
async def node():
    settings = Settings(
        database_url="sqlite:///unused",
        public_url="http://localhost",
        bus_keys="k" * 32,
        max_message=4 * 2**20,
        max_executor_calls=20,
    )
    shared = Shared(settings, None, MemoryBus())
    node = Node("gateway", shared)
    await node.bus.start(shared.loops)
    await node.bus.take_calls(lambda call: None)
    await node.presence.start()
    node.tasks.spawn(node.presence.run())
    await node.presence.settle(1)
    yield node
    await node.close()


@pytest.fixture
async def call_client(node):
    call_client = CallClient(node)
    await call_client.start()
    return call_client
