"""The tunnel's two sides, joined in memory."""

import asyncio
import contextlib
import json

import msgspec
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from trunkline_common.base.errors import Failure
from trunkline_common.protocol import rawjson
from trunkline_common.protocol.endpoint import Request, Response
from trunkline_common.protocol.message import Message
from trunkline_runtime.tunnel import frames
from trunkline_runtime.tunnel.client import TunnelClient
from trunkline_runtime.tunnel.frames import CHUNK, WINDOW, Frame, FrameType, ProtocolViolation
from trunkline_runtime.tunnel.link import TunnelLink
from trunkline_runtime.tunnel.server import TunnelServer

LIMIT = 4 * WINDOW
sizes = st.one_of(st.integers(0, 300), st.integers(CHUNK - 150, CHUNK + 10), st.integers(WINDOW - 2000, 2 * WINDOW))


class Pipe:
    """One end of a `Socket`."""

    def __init__(self):
        self.inbox, self.other, self.sent = asyncio.Queue(), None, []

    async def send(self, data):
        self.sent.append(len(data))
        if self.other:
            self.other.inbox.put_nowait(data)

    async def receive(self):
        return await self.inbox.get()


class Talker:
    """Says one message of each size in `says`, then answers with the request's own padding."""

    def __init__(self):
        self.cancelled = 0

    async def handle(self, request, stream):
        try:
            for size in request.message.param("says"):
                await stream.send(Message.build(method="said", params={"padding": "s" * size}))
            if request.message.param("hang"):
                await asyncio.Future()
        except asyncio.CancelledError:
            self.cancelled += 1
            raise
        return Response(200, Message.build(id=request.message.key, result=request.message.param("padding")), "s")


class Listener:
    def __init__(self):
        self.sizes, self.reading = [], asyncio.Event()
        self.reading.set()

    async def send(self, message):
        await self.reading.wait()
        self.sizes.append(len(message.param("padding")))

    def open(self, session=None):
        pass


def request(number, size=0, says=(), hang=False):
    params = {"padding": str(number % 10) * size, "says": says, "hang": hang}
    return Request("POST", Message.build(id=number, method="talk", params=params), "owner")


async def ignore(notice):
    pass


@contextlib.asynccontextmanager
async def tunnel():
    near, far, talker = Pipe(), Pipe(), Talker()
    near.other, far.other = far, near
    here, there = TunnelLink(near), TunnelLink(far)
    client, server = TunnelClient(here, LIMIT), TunnelServer(there, talker, LIMIT)
    tasks = [asyncio.create_task(link.run(side.take, ignore)) for link, side in ((here, client), (there, server))]
    async with asyncio.timeout(60):
        yield client, talker, far
        while here.channels or there.channels:  # nothing may be left behind
            await asyncio.sleep(0)
    assert (here.ending, there.ending) == (None, None)
    assert max(near.sent + far.sent, default=0) <= frames.MAX_FRAME
    for task in tasks:
        task.cancel()


@settings(max_examples=settings().max_examples // 3)
@given(st.lists(st.tuples(sizes, st.lists(sizes, max_size=3), st.none() | st.integers(0, 12)), max_size=5))
def test_concurrent_requests_arrive_whole_and_in_order_whichever_are_cancelled(plans):
    async def one(client, number, size, says, cancel_after):
        listener = Listener()
        call = asyncio.create_task(client.handle(request(number, size, says, cancel_after is not None), listener))
        if cancel_after is None:
            assert json.loads((await call).message.raw)["result"] == str(number) * size
            assert listener.sizes == says
        else:
            for _ in range(cancel_after):
                await asyncio.sleep(0)
            call.cancel()
            await asyncio.wait([call])
            assert listener.sizes == says[: len(listener.sizes)]

    async def run():
        async with tunnel() as (client, _, _):
            await asyncio.gather(*(one(client, number, *plan) for number, plan in enumerate(plans)))

    asyncio.run(run())


def part(stream, head, body, kind):
    return Frame(kind, stream, len(head).to_bytes(4) + head + body).encode()


@st.composite
def spoiled(draw, *models):
    """One of these as JSON, perhaps with a field of any other value, or with a byte changed."""
    fields = msgspec.to_builtins(draw(st.sampled_from(models)))
    fields |= draw(st.dictionaries(st.sampled_from([*fields, "data", "status", "session"]), values, max_size=1))
    data = bytearray(json.dumps(fields).encode())
    if draw(st.integers(0, 5)) == 5:
        data[draw(st.integers(0, len(data) - 1))] = draw(st.integers(0, 255))
    return bytes(data)


def noise(heads, bodies):
    streams, pieces = (
        st.sampled_from([1, 1, 1, 2, 0]),
        st.sampled_from([FrameType.LAST, FrameType.PART, FrameType.MORE]),
    )
    parts = st.builds(part, streams, spoiled(*heads), st.sampled_from(bodies) | st.binary(max_size=6), pieces)
    notices = spoiled(frames.Ping(), frames.Holds(["a"]), frames.Hello(1, "runtime", "k" * 16), frames.Restart(1))
    others = st.one_of(
        st.binary(max_size=12),
        st.text(max_size=3),
        st.builds(lambda *frame: Frame(*frame).encode(), st.sampled_from(FrameType), streams, st.binary(max_size=8)),
        st.builds(lambda *credit: frames.credit_frame(*credit).encode(), streams, st.integers(0, 2**32 - 1)),
        notices.map(lambda notice: Frame(FrameType.NOTICE, 0, notice).encode()),
    )
    return st.lists(st.booleans().flatmap(lambda odd: others if odd else parts), max_size=4)


odd_values = st.sampled_from([2**64, -(10**30), 1e308, "\ud800", "a\r\nb", 204, 401, json.loads("[" * 80 + "]" * 80)])
values = st.recursive(
    odd_values | st.none() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=3,
)
ASK, FAILED = frames.RequestHead("POST", "owner"), frames.FailureHead("overloaded", 503, 1, "Busy.", "unknown")
ANSWERS = [frames.ResponseHead(), FAILED, frames.MessageHead(), frames.OpenHead(), ASK]
BODIES = [b"", b'{"id":1,"result":1}', b'{"id":[],"result":1}', b'{"id":2,"error":{}}', b'{"method":"m"}', b"[]"]


class Anything(Listener):
    async def send(self, message):
        pass


@settings(max_examples=3 * settings().max_examples)
@given(noise(ANSWERS, BODIES))
@example(
    [part(1, msgspec.json.encode(FAILED)[:-1] + b',"data":{"a":%b}}' % (b"[" * 99 + b"]" * 99), b"", FrameType.LAST)]
)
def test_whatever_a_runtime_sends_a_call_ends_with_its_answer_or_an_error_that_can_be_passed_on(sent):
    async def run():
        pipe = Pipe()
        link = TunnelLink(pipe)
        client = TunnelClient(link, LIMIT)
        call = asyncio.create_task(client.handle(request(1), Anything()))
        await asyncio.sleep(0)
        for data in (*sent, b"the end"):
            pipe.inbox.put_nowait(data)
        assert isinstance(await link.run(client.take, ignore), ProtocolViolation)
        try:
            response = await asyncio.wait_for(call, 30)
        except Failure as failure:
            assert failure.outcome == "unknown" and failure.status != 401
            assert not rawjson.deeper_than(failure.to_json(b"1", "trace"), frames.MAX_HEAD_DEPTH + 1)
        else:
            assert response.status != 401 and (response.session or "").isprintable()
            assert response.status >= 300 or "error" in response.message.fields or response.message.key == 1

    asyncio.run(run())


@given(
    noise([ASK, ASK, frames.MessageHead()], [request(1, 3, [2]).message.raw, request(1, hang=True).message.raw, b""])
)
def test_whatever_a_relay_sends_a_runtime_answers_in_whole_frames_and_keeps_nothing(sent):
    class Guarded(Talker):
        async def handle(self, request, stream):
            return await super().handle(request, stream) if request.message else Response(405)

    async def run():
        faults, near, far = [], Pipe(), Pipe()
        near.other = far
        asyncio.get_running_loop().set_exception_handler(lambda _, context: faults.append(context))
        link = TunnelLink(near)
        server = TunnelServer(link, Guarded(), LIMIT)
        running = asyncio.create_task(link.run(server.take, ignore))
        for data in (*sent, b"the end"):
            near.inbox.put_nowait(data)
            for _ in range(3):
                await asyncio.sleep(0)
        assert isinstance(await running, ProtocolViolation)
        await asyncio.wait_for(server.close(), 30)
        assert (server.calls, faults, len(asyncio.all_tasks())) == (0, [], 1)
        while not far.inbox.empty():
            frame = Frame.decode(far.inbox.get_nowait())
            assert frame.type is FrameType.CANCEL or not isinstance(frames.join([frame.payload])[0], frames.RequestHead)

    asyncio.run(run())


async def test_a_stalled_reader_holds_up_only_its_own_stream():
    async with tunnel() as (client, _, far):
        stalled = Listener()
        stalled.reading.clear()
        call = asyncio.create_task(client.handle(request(1, says=[10_000] * 500), stalled))
        for number in range(2, 50):
            assert (await client.handle(request(number), Listener())).status == 200
        assert WINDOW / 2 < sum(far.sent) < WINDOW + 10_000
        stalled.reading.set()
        await call
        assert len(stalled.sizes) == 500


async def test_a_message_over_the_limit_fails_only_its_call():
    async with tunnel() as (client, talker, _):
        with pytest.raises(Failure) as raised:
            await client.handle(request(1, says=[2 * LIMIT], hang=True), Listener())
        assert (raised.value.reason.name, raised.value.outcome) == ("reply_too_large", "unknown")
        assert (await client.handle(request(2), Listener())).status == 200
        assert talker.cancelled == 1


async def test_a_silent_link_ends_within_ten_seconds_and_a_request_that_never_got_through_has_not_started():
    link = TunnelLink(Pipe())
    client = TunnelClient(link, LIMIT)
    calls = [asyncio.create_task(client.handle(request(1, size), Listener())) for size in (10, 2 * WINDOW)]
    await asyncio.sleep(0)
    seconds = 0
    while link.ending is None:
        link.tick()
        seconds += 1
    assert 5 < seconds < 10
    failures = await asyncio.gather(*calls, return_exceptions=True)
    assert [failure.outcome for failure in failures] == ["unknown", "not_started"]


def test_heads_keep_the_tags_that_released_runtimes_know():
    tags = [json.loads(next(frames.cut(1, head, b"", last=True)).payload[4:])["type"] for head in ANSWERS]
    assert tags == ["answered", "failed", "said", "opened", "ask"]
