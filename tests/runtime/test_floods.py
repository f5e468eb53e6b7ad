"""A server that floods is read a little at a time, and in the end has to wait."""

import asyncio
import contextlib
import gzip
import sys
import types

import aiohttp
import pytest
from aiohttp import web

from tests.relay.test_frames import Listener, request, tunnel
from tests.support.memory import allocating_under
from tests.support.upstream import Upstream
from trunkline_common.base.errors import Failure
from trunkline_common.protocol import sse
from trunkline_common.protocol.endpoint import Request
from trunkline_common.protocol.message import Message
from trunkline_runtime import throttle
from trunkline_runtime.http.endpoint import HttpEndpoint
from trunkline_runtime.process.child import ChildLauncher
from trunkline_runtime.process.launcher import ProcessLimits
from trunkline_runtime.rpc import NullStream, initialize_request
from trunkline_runtime.stdio.endpoint import StdioEndpoint

NOTE = b'{"jsonrpc":"2.0","method":"notifications/message","params":{}}'
ANSWER = b'{"jsonrpc":"2.0","id":1,"result":{}}'
CALL = Message.build(id=1, method="tools/call", params={"name": "flood"})


@pytest.fixture
def waits(monkeypatch):
    """Each wait that a `Pace` asks for. They take no time, on a clock that only they move."""
    waits = []

    async def sleep(seconds):
        waits.append(seconds)
        await asyncio.sleep(0)

    monkeypatch.setattr(throttle, "asyncio", types.SimpleNamespace(sleep=sleep))
    monkeypatch.setattr(throttle, "time", types.SimpleNamespace(monotonic=lambda: sum(waits)))
    monkeypatch.setattr(throttle.Throttle, "_shared_until", 0.0)
    return waits


@contextlib.asynccontextmanager
async def answering(body, content_type="text/event-stream", **headers):
    async def answer(_request, _deduplicator):
        return web.Response(body=body, content_type=content_type, headers=headers)

    with Upstream() as upstream:
        upstream.intercept = answer
        async with aiohttp.ClientSession() as pool:
            yield lambda stream: HttpEndpoint(upstream.url, pool, 2**22).handle(Request("POST", CALL, "me"), stream)


async def test_few_notifications_are_passed_on_in_one_turn_of_the_loop():
    class Stream(NullStream):
        total = in_turn = most = 0

        async def send(self, message):
            if not self.in_turn:
                asyncio.get_running_loop().call_soon(setattr, self, "in_turn", 0)
            self.total, self.in_turn = self.total + 1, self.in_turn + 1
            self.most = max(self.most, self.in_turn)

    async with answering(sse.encode(NOTE) * 2000 + sse.encode(ANSWER)) as call:
        assert (await call(stream := Stream())).message.raw == ANSWER
    assert stream.total == 2000
    assert stream.most <= 32


@pytest.mark.parametrize("noise", [b"\n", b"\r", b":\n", b"event: other\ndata: 1\n\n", sse.encode(NOTE)])
async def test_a_flood_in_an_event_stream_has_to_wait(waits, noise):
    async with answering(noise * 50_000 + sse.encode(ANSWER)) as call:
        assert (await call(NullStream())).message.raw == ANSWER
    assert sum(waits) > 1


@pytest.mark.parametrize(("pipe", "line"), [("stdout", NOTE), ("stdout", b""), ("stdout", b"a"), ("stderr", b"")])
async def test_a_flood_of_a_process_has_to_wait(waits, pipe, line):
    script = f"""import sys
for _ in sys.stdin:
    sys.{pipe}.buffer.write({line + b"%c" % 10!r} * {20_000 if line == NOTE else 200_000}); sys.{pipe}.flush()
    print({ANSWER.decode()!r}, flush=True)"""
    endpoint = StdioEndpoint(
        ChildLauncher([sys.executable, "-c", script], {}, lambda _: None), ProcessLimits(), lambda: None
    )
    try:
        assert (await endpoint.handle(Request("POST", initialize_request({}), "me"), NullStream())).session
    finally:
        await endpoint.close()
    assert sum(waits) > 1


async def test_a_flood_in_a_tunnel_has_to_wait(waits):
    async with tunnel() as (calling, _, _):
        listener = Listener()
        await calling.handle(request(1, says=[0] * 10_000), listener)
    assert len(listener.sizes) == 10_000
    assert sum(waits) > 1


async def test_floods_share_one_rate_and_a_quiet_stream_never_waits(waits):
    floods, quiet = [throttle.Throttle() for _ in range(3)], throttle.Throttle()
    for number in range(10_000):
        for flood in floods:
            await flood.message(0)
        if number % 10 == 0:
            before = sum(waits)
            await quiet.message(0)
            assert sum(waits) == before
    unpaced = 3 * (throttle.BURST + sum(waits) * throttle.OWN_RATE)
    assert (30_000 - unpaced) / sum(waits) == pytest.approx(throttle.SHARED_RATE, rel=0.05)


async def test_a_flood_gets_less_of_a_busy_event_loop(waits):
    async def wake_late(seconds):
        waits.append(seconds + 0.02)

    throttle.asyncio.sleep = wake_late
    flood = throttle.Throttle()
    for _ in range(10_000):
        await flood.message(0)
    assert 10_000 / sum(waits) < throttle.SHARED_RATE / 8


@pytest.mark.parametrize("content_type", ["application/json", "text/event-stream"])
async def test_a_compressed_reply_is_unpacked_only_up_to_the_limit(content_type):
    packed = gzip.compress(b" " * 2**26, 1)
    async with answering(packed, content_type, **{"content-encoding": "gzip"}) as call:
        with allocating_under(16), pytest.raises(Failure) as failed:
            await call(NullStream())
    assert failed.value.reason.name == "reply_too_large"


async def test_a_huge_batch_of_a_server_is_too_large():
    async with answering(sse.encode(b"[%b1]" % (b"1," * 2**20))) as call:
        with allocating_under(24), pytest.raises(Failure) as failed:
            await call(NullStream())
    assert failed.value.reason.name == "reply_too_large"
