"""Large messages, slow readers and slow tools delay only themselves."""

import asyncio
import base64
import random

from testbed.wait import eventually
from tests.support.checks import assert_failure, assert_works
from tests.support.mcp_client import MODERN

MIB = 2**20


async def test_30_mib_go_both_ways_while_other_calls_go_on(folder):
    text = base64.b64encode(random.Random(1).randbytes(30 * MIB * 3 // 4)).decode()
    async with folder.client("mock") as client, folder.client("mock") as other:
        large = asyncio.create_task(client.call("echo", {"text": text}))
        while not large.done():
            await assert_works(other)
        arrived_whole = (await large).text == text
    assert arrived_whole


async def test_large_and_small_messages_of_a_stream_keep_their_order(folder, upstream):
    sizes = [10, MIB, 10, 300_000, 2 * MIB, 10]

    async def mixed(call):
        for step, size in enumerate(sizes):
            await call.progress(step, message="x" * size)
        return "done"

    upstream.tools["mixed"] = mixed
    async with folder.client("mock") as client:
        reply = await client.call("mixed", meta={"progressToken": 1})
    assert [len(message["params"]["message"]) for message in reply.messages[:-1]] == sizes


async def test_a_request_over_the_limit_is_refused_with_or_without_a_stated_length(folder, upstream):
    async def chunks():
        for _ in range(33):
            yield b" " * MIB

    gateway = folder.deployment.replicas_of("gateway")[0]
    async with folder.client("mock", via=gateway) as client:
        for body in (b" " * (32 * MIB + 1), chunks()):
            reply = await client.send("POST", body)
            assert_failure(reply, "message_too_large", status=413)
            assert "32 MiB" in reply.error["message"]
        assert upstream.executions == []
        await assert_works(client)


async def test_a_reply_over_the_limit_is_named(folder):
    async with folder.client("mock", MODERN) as client:
        assert_failure(await client.call("big", {"size": 32 * MIB}), "reply_too_large", "unknown", 502)
        await assert_works(client)


async def test_a_reader_that_stops_holds_up_nobody_and_its_call_still_ends(folder, upstream, tag):
    gateway = folder.deployment.replicas_of("gateway")[0]
    flood = {"steps": 200, "size": 100_000, "tag": tag}
    async with folder.client("mock", MODERN, via=gateway) as stalled, folder.client("mock", via=gateway) as other:
        reply = await stalled.call("progress", flood, meta={"progressToken": 1}, stream=True)
        for _ in range(20):
            await assert_works(other)
        await reply.read()
    steps = [message["params"]["progress"] for message in reply.messages[:-1]]
    assert steps == list(range(1, 201))
    assert reply.text == "done"


async def test_hundreds_of_waiting_calls_hold_up_nobody(folder, upstream, tag):
    gateway = folder.deployment.replicas_of("gateway")[0]
    async with folder.client("mock", via=gateway) as client:
        waiting = asyncio.gather(*(client.call("hold", {"tag": tag}) for _ in range(300)))
        await eventually(lambda: len(upstream.runs(tag)) == 300, "every call to start")
        await assert_works(client)
        upstream.release(tag)
        assert {reply.text for reply in await waiting} == {tag}
