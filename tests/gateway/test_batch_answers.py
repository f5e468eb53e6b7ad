"""A batch, between a scripted endpoint and a recorded HTTP response."""

import asyncio
import json
from functools import partial

import pytest

from testbed.wait import eventually
from trunkline_common.base.errors import OVERLOADED, Refusal
from trunkline_common.bus.base import INLINE_LIMIT
from trunkline_common.protocol.endpoint import Request, Response
from trunkline_common.protocol.message import Message
from trunkline_gateway.batches import BatchResponder
from trunkline_gateway.capacity import Capacity
from trunkline_gateway.connection import AsgiConnection
from trunkline_gateway.context import RequestContext
from trunkline_gateway.settings import GatewaySettings

MAX_MESSAGE = 2 * INLINE_LIMIT


class Scene:
    def __init__(self):
        self.sent, self.running = [], 0
        scope = {"method": "POST", "path": "/", "headers": []}
        self.context = RequestContext(AsgiConnection(scope, asyncio.Future, self._send), None)

    async def _send(self, event):
        self.sent.append(event)

    async def handle(self, request, stream):
        match request.message.method:
            case "crash":
                raise KeyError
            case "busy":
                raise Refusal(OVERLOADED, "Busy.")
            case "hang":
                self.running += 1
                try:
                    await asyncio.Future()
                finally:
                    self.running -= 1
        padding = "x" * (MAX_MESSAGE - 100) if request.message.method == "large" else ""
        return Response(200, Message.build(id=request.message.key, result=padding))

    async def post(self, *methods):
        """The `data` of each error, or None for a result, in the order of the requests."""
        hold = partial(Capacity(GatewaySettings(), MAX_MESSAGE).take, "caller", "bytes")
        requests = [Request("POST", Message.build(id=n, method=method), "") for n, method in enumerate(methods)]
        await BatchResponder(self.context, self, "0" * 32, hold).run(requests)
        assert self.sent[0]["status"] == 200
        responses = json.loads(b"".join(event["body"] for event in self.sent[1:]))
        return [response.get("error", {}).get("data") for response in sorted(responses, key=lambda r: r["id"])]


@pytest.fixture
def scene():
    scene = Scene()
    yield scene
    scene.context.connection.stop_watching()


async def test_large_responses_past_the_callers_byte_limit_become_errors_of_calls_that_ran(scene):
    errors = await scene.post(*["large"] * 10, "small")
    assert errors[:8] == [None] * 8 and errors[10] is None
    assert [(error["reason"], error["outcome"]) for error in errors[8:10]] == [("too_many_requests", "unknown")] * 2


async def test_a_call_that_fails_unexpectedly_is_answered_and_counted(scene):
    crashed, fine = await scene.post("crash", "small")
    assert (crashed["reason"], crashed["outcome"], fine) == ("internal_error", "unknown", None)
    assert (scene.context.error_status, scene.context.reason) == (500, "internal_error")


async def test_a_wholly_refused_batch_has_200_and_says_how_long_to_wait(scene):
    assert [error["retryAfter"] for error in await scene.post("busy", "busy")] == [1, 1]
    assert (b"retry-after", b"1") in scene.sent[0]["headers"]


async def test_a_cancelled_batch_ends_its_calls(scene):
    posting = asyncio.create_task(scene.post("hang", "hang"))
    await eventually(lambda: scene.running == 2)
    posting.cancel()
    await eventually(lambda: scene.running == 0)
