"""GET streams, listen streams and resumption."""

import asyncio

import pytest
from aiohttp import web

from testbed.wait import eventually
from tests.support.checks import assert_failure
from tests.support.mcp_client import META, MODERN
from trunkline_gateway.connection import AsgiConnection

PROGRESS = {"progressToken": 1}
CHANGED = "notifications/tools/list_changed"


async def test_the_get_stream_carries_notifications(folder, upstream):
    async with folder.client("mock") as client:
        stream = await client.get()
        assert (stream.status, stream.is_stream) == (200, True)
        await eventually(lambda: upstream.listeners)
        await upstream.broadcast(CHANGED)
        assert (await stream.next_message())["method"] == CHANGED
        await client.delete()
        await stream.read()
    await eventually(lambda: not upstream.listeners, "the upstream's stream to close with the session")


async def test_a_server_without_a_get_stream_says_so(folder, upstream):
    async def refuse_get(request, seen):
        return web.Response(status=405) if seen.http_method == "GET" else None

    upstream.intercept = refuse_get
    async with folder.client("mock") as client:
        assert (await client.get()).status == 405


@pytest.mark.parametrize("method", ["GET", "DELETE"])
async def test_the_modern_era_has_only_post(folder, method):
    async with folder.client("mock", MODERN) as client:
        assert (await client.send(method)).status == 405


async def test_a_listen_stream_carries_changes_until_the_client_hangs_up(folder, upstream):
    async with folder.client("mock", MODERN) as client:
        wanted = {"notifications": {"toolsListChanged": True}}
        stream = await client.request("subscriptions/listen", wanted, id="sub", stream=True)
        acknowledged = await stream.next_message()
        assert acknowledged["method"] == "notifications/subscriptions/acknowledged"
        await eventually(lambda: upstream.listeners)
        await upstream.broadcast(CHANGED)
        change = await stream.next_message()
        assert change["method"] == CHANGED
        assert [message["params"]["_meta"][META + "subscriptionId"] for message in stream.messages] == ["sub", "sub"]
        stream.close()
        await eventually(lambda: not upstream.listeners, "the upstream's stream to close")


@pytest.mark.parametrize("revision", ["2025-03-26", "2025-06-18", MODERN])
async def test_only_2025_11_25_gets_events_with_empty_data(folder, revision):
    async with folder.client("mock", revision) as client:
        reply = await client.call("progress", {"steps": 2}, meta=PROGRESS)
    assert reply.text == "done"
    assert [event for event in reply.events if not event.data and (event.data is not None or event.id)] == []


async def test_a_slow_call_of_2025_11_25_can_be_resumed_before_it_has_said_anything(folder, upstream, tag):
    async with folder.client("mock") as client:
        reply = await client.call("hold", {"tag": tag}, stream=True)
        priming = await reply.next_event()
        assert priming.id and priming.data == ""
        reply.close()
        upstream.release(tag)
        assert (await (await client.get(priming.id)).read()).text == tag
    assert len(upstream.runs(tag)) == 1


@pytest.mark.parametrize("finished_meanwhile", [False, True])
async def test_a_stream_is_resumed_on_another_gateway(deployment, folder, upstream, tag, finished_meanwhile):
    gateways = deployment.replicas_of("gateway")
    async with folder.client("mock", "2025-06-18", via=gateways[0]) as client:
        first = await client.call("hold", {"tag": tag}, id="call", meta=PROGRESS, stream=True)
        await first.next_message()
        first.close()
        if finished_meanwhile:
            upstream.release(tag)
            await eventually(lambda: upstream.runs(tag)[0] not in upstream.in_flight)
        rest = await client.get(first.last_event_id, url=folder.url("mock", gateways[-1]))
        upstream.release(tag)
        await rest.read()
    assert [message.get("id") or message["params"]["progress"] for message in rest.messages] == [2, "call"]
    assert rest.text == tag
    assert [call.cancelled for call in upstream.runs(tag)] == [False]


async def test_an_event_id_serves_only_its_caller(deployment, folder, upstream, tag):
    folder.apply(roles={"Automation Developer": ["app:root"]})
    async with folder.client("mock") as client, folder.client("mock", token=deployment.token()) as other:
        reply = await client.call("hold", {"tag": tag}, meta=PROGRESS, stream=True)
        await reply.next_message()
        for asker, event_id in ((other, reply.last_event_id), (client, "made-up")):
            assert_failure(await (await asker.get(event_id)).read(), "event_id_invalid", status=400)
        upstream.release(tag)
        assert (await reply.read()).text == tag


async def test_a_stream_opened_after_a_failed_resumption_ends_with_its_client():
    sent, left = [], asyncio.Event()

    async def receive():
        await left.wait()
        return {"type": "http.disconnect"}

    connection = AsgiConnection({"method": "GET", "path": "/", "headers": []}, receive, None)
    connection.on_disconnect(lambda: sent.append("resumed"))
    connection.stop_watching()
    connection.on_disconnect(lambda: sent.append("afresh"))
    left.set()
    assert await eventually(lambda: sent) == ["afresh"]
