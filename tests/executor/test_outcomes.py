"""A call that has reached its server is never reported as `not_started`."""

from types import SimpleNamespace

import pytest

from tests.support.calls import SERVER, new_call
from trunkline_common.base.errors import Refusal
from trunkline_common.bus.base import BUS_UNAVAILABLE, INLINE_LIMIT
from trunkline_common.protocol.endpoint import Response
from trunkline_common.protocol.message import Message
from trunkline_executor.executor import Executor

LARGE = "x" * 2 * INLINE_LIMIT


@pytest.mark.parametrize("large", ["notification", "response"])
@pytest.mark.parametrize("failing", ["offload", "fetch"])
async def test_a_large_reply_that_the_bus_loses_leaves_the_outcome_unknown(
    node, call_client, monkeypatch, large, failing
):
    async def handle(request, stream):
        if large == "notification":
            await stream.send(Message.build(method="notifications/message", params={"data": LARGE}))
        return Response(200, Message.build(id=1, result=LARGE if large == "response" else ""))

    async def refuse(event):
        raise Refusal(BUS_UNAVAILABLE, "Kafka is unreachable.")

    monkeypatch.setattr(node.catalog, "by_uid", lambda kind, uid: SERVER)
    monkeypatch.setattr(node.catalog, "require_fresh", lambda: None)
    await Executor(node, lambda server: SimpleNamespace(handle=handle)).start()
    monkeypatch.setattr(node.bus, failing, refuse)
    pending = await call_client.publish(new_call(call_client), SERVER)
    node.bus.send(node.presence.mailbox, pending.call)
    while (reply := await call_client.next(pending, 10)).part != "final":
        pass
    assert (reply.reason, reply.outcome) == ("bus_unavailable", "unknown")
