"""What works directly works through the gateway."""

import asyncio
import json

import pytest

from testbed.wait import eventually
from tests.support.checks import assert_works
from tests.support.mcp_client import LEGACY, MODERN
from tests.support.official import official_client

PROGRESS = {"progressToken": "mine"}


async def test_a_quick_call_is_answered(folder, upstream, version, tag):
    async with folder.client("mock", version) as client:
        reply = await client.call("echo", {"text": "héllo \u2028 😀", "tag": tag})
    assert (reply.status, reply.text) == (200, "héllo \u2028 😀")
    assert len(upstream.runs(tag)) == 1
    assert (client.session is None) == (version == MODERN)


@pytest.mark.parametrize("request_id", [0, -7, 2**70, "", "7", 'q"\\é'])
async def test_ids_keep_their_type_and_value(folder, version, request_id):
    async with folder.client("mock", version) as client:
        reply = await client.call("echo", {"text": "x"}, id=request_id)
    assert reply.text == "x"
    assert repr(reply.messages[-1]["id"]) == repr(request_id)


async def test_a_result_arrives_unchanged(folder, version):
    result = (
        '{"resultType":"complete","content":[{"type":"text","text":"t","annotations":{"priority":0.10}}],'
        '"structuredContent":{"big":123456789012345678901234567890,"exact":0.1000000000000000055511,"huge":1e400},'
        '"_meta":{"example.com/key":[null]},"noRevisionHasThis":{"half":"\\ud83d"}}'
    )
    async with folder.client("mock", version) as client:
        reply = await client.call("raw", {"body": f'{{"jsonrpc":"2.0","id":$ID,"result":{result},"extra":1}}'})
    assert result.encode() in reply.body
    assert reply.messages[-1]["extra"] == 1


async def test_a_request_arrives_unchanged(folder, upstream, version):
    async def unknown_method(call):
        return {"seen": True}

    upstream.methods["example/unheard-of"] = unknown_method
    numbers = b"[123456789012345678901234567890,1.10,1e400,-0]"
    async with folder.client("mock", version) as client:
        message = client.message("example/unheard-of", {"numbers": "HERE"}, meta={"example.com/key": 1})
        body = json.dumps(message | {"extra": True}).encode().replace(b'"HERE"', numbers)
        reply = await client.post(body, headers={"mcp-method": "example/unheard-of", "mcp-param-region": "north"})
    assert reply.result["seen"]
    seen = upstream.requests[-1]
    assert numbers in seen.body
    assert seen.message["extra"] is True
    assert seen.message["params"]["_meta"]["example.com/key"] == 1
    assert version == LEGACY or seen.headers["mcp-param-region"] == "north"


@pytest.mark.parametrize(("revision", "status"), [(LEGACY, 200), (MODERN, 404)])
async def test_the_servers_own_error_keeps_its_status(folder, revision, status):
    async with folder.client("mock", revision) as client:
        reply = await client.request("no/such-method", id=41)
    assert (reply.status, reply.messages[-1]["id"]) == (status, 41)
    assert reply.error == {"code": -32601, "message": "Method not found"}


async def test_progress_is_passed_on_while_the_tool_still_runs(folder, upstream, version, tag):
    async with folder.client("mock", version) as client:
        reply = await client.call("hold", {"tag": tag}, meta=PROGRESS, stream=True)
        assert (await reply.next_message())["params"] == {"progressToken": "mine", "progress": 1}
        assert reply.headers["x-accel-buffering"] == "no"
        upstream.release(tag)
        assert (await reply.next_message())["params"]["progress"] == 2
        assert (await reply.read()).text == tag


async def test_a_long_stream_keeps_its_order(folder, version):
    async with folder.client("mock", version) as client:
        reply = await client.call("progress", {"steps": 500}, meta=PROGRESS)
    assert [message["params"]["progress"] for message in reply.messages[:-1]] == list(range(1, 501))
    assert reply.text == "done"


async def test_overlapping_calls_with_one_id_each_get_their_own_result(folder, upstream, tag):
    async with folder.client("mock") as client:
        slow = asyncio.create_task(client.call("hold", {"tag": tag}, id=7))
        await eventually(lambda: upstream.runs(tag))
        fast = await client.call("echo", {"text": "fast"}, id=7)
        upstream.release(tag)
        slow = await slow
    assert [(reply.messages[-1]["id"], reply.text) for reply in (slow, fast)] == [(7, tag), (7, "fast")]
    assert upstream.clashes == []


async def test_concurrent_calls_never_swap_replies(folder, version):
    async with folder.client("mock", version) as one, folder.client("mock", version) as other:
        replies = await asyncio.gather(*((one, other)[n % 2].call("echo", {"text": str(n)}) for n in range(100)))
    assert [reply.text for reply in replies] == [str(n) for n in range(100)]


async def test_a_question_is_answered_through_another_gateway(deployment, folder):
    gateways = deployment.replicas_of("gateway")
    async with folder.client("mock", via=gateways[0], capabilities={"elicitation": {}}) as client:
        reply = await client.call("ask", stream=True)
        question = await reply.next_message()
        assert question["method"] == "elicitation/create"
        answer = {"action": "accept", "content": {"colour": "teal"}}
        assert (await client.answer(question, answer, url=folder.url("mock", gateways[-1]))).status == 202
        assert (await reply.read()).text == "teal"


async def test_a_multi_round_trip_result_is_continued_through_another_gateway(deployment, folder):
    gateways = deployment.replicas_of("gateway")
    async with folder.client("mock", MODERN, via=gateways[0], capabilities={"elicitation": {}}) as client:
        first = (await client.call("ask")).result
        assert first["resultType"] == "input_required"
        answers = {"colour": {"action": "accept", "content": {"colour": "teal"}}}
        again = {"requestState": first["requestState"], "inputResponses": answers}
        assert (await client.call("ask", params=again, url=folder.url("mock", gateways[-1]))).text == "teal"


async def test_a_legacy_call_is_cancelled_by_notification(folder, upstream, tag):
    async with folder.client("mock") as client:
        reply = await client.call("hold", {"tag": tag}, id="job", meta=PROGRESS, stream=True)
        await reply.next_message()
        assert (await client.notify("notifications/cancelled", {"requestId": "job"})).status == 202
        await eventually(lambda: upstream.runs(tag)[0].cancelled, "the upstream to see the cancellation")
        await reply.read()
        assert not any("result" in message for message in reply.messages)
        await assert_works(client)


async def test_one_session_cannot_cancel_the_call_of_another(folder, upstream, tag):
    async with folder.client("mock") as client, folder.client("mock") as other:
        reply = await client.call("hold", {"tag": tag}, id="job", meta=PROGRESS, stream=True)
        await reply.next_message()
        await other.notify("notifications/cancelled", {"requestId": "job"})
        await assert_works(other)
        upstream.release(tag)
        assert (await reply.read()).text == tag


async def test_a_modern_call_is_cancelled_by_hanging_up(folder, upstream, tag):
    async with folder.client("mock", MODERN) as client:
        reply = await client.call("hold", {"tag": tag}, meta=PROGRESS, stream=True)
        await reply.next_message()
        reply.close()
        await eventually(lambda: upstream.runs(tag)[0].cancelled, "the upstream to see the cancellation")


async def test_a_modern_call_is_cancelled_by_hanging_up_before_any_reply(folder, upstream, tag):
    async with folder.client("mock", MODERN) as client:
        waiting = asyncio.create_task(client.call("hang", {"tag": tag}))
        await eventually(lambda: upstream.runs(tag))
        waiting.cancel()
        await eventually(lambda: upstream.runs(tag)[0].cancelled, "the upstream to see the cancellation")


async def test_a_batch_of_2025_03_26_gets_every_answer(folder):
    async with folder.client("mock", "2025-03-26") as client:
        calls = [client.message("tools/call", {"name": "echo", "arguments": {"text": n}}, id=n) for n in "abc"]
        notice = {"jsonrpc": "2.0", "method": "notifications/roots/list_changed"}
        reply = await client.post([*calls, notice])
        assert (await client.post([notice])).status == 202
    answers = [answer for item in reply.messages for answer in (item if isinstance(item, list) else [item])]
    assert sorted((answer["id"], answer["result"]["content"][0]["text"]) for answer in answers) == [
        (n, n) for n in "abc"
    ]


async def test_later_revisions_have_no_batches(folder, upstream, version):
    async with folder.client("mock", version) as client:
        reply = await client.post([client.message("tools/call", {"name": "echo"})])
    assert (reply.status, reply.error["code"]) == (400, -32600)
    assert upstream.executions == []


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_the_official_client_lists_and_calls(folder, mode):
    async with official_client(folder.url("mock"), folder.token, mode=mode) as client:
        assert "echo" in [tool.name for tool in (await client.list_tools()).tools]
        assert (await client.call_tool("echo", {"text": "official"})).content[0].text == "official"
