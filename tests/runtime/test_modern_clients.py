"""A modern client of a legacy stdio server."""

import asyncio
import json

import pytest

from testbed.wait import eventually
from tests.support.mcp_client import META, MODERN
from trunkline_runtime.bridge import input_requests

from .front import received, value

ASKABLE = {"elicitation": {}, "sampling": {}, "roots": {}}


@pytest.fixture
async def server(scripted):
    return await scripted("--eras", "legacy")


def answering(asked, answer):
    responses = dict.fromkeys(asked.result["inputRequests"], answer)
    return {"requestState": asked.result["requestState"], "inputResponses": responses}


async def test_discovery_comes_from_the_handshake_without_tasks(server):
    async with server.client(MODERN, capabilities={"roots": {}, "extensions": {META + "tasks": {}}}) as client:
        found = await client.request("server/discover")
        (greeting,) = await received(client, "initialize")
    assert "mcp-session-id" not in found.headers
    assert found.result == {
        "resultType": "complete",
        "supportedVersions": [MODERN],
        "capabilities": {"tools": {"listChanged": True}, "resources": {"subscribe": True}, "logging": {}},
        "instructions": "Be brief.",
        "ttlMs": 0,
        "cacheScope": "private",
        "_meta": {META + "serverInfo": {"name": "scripted", "version": "1"}},
    }
    assert greeting["params"]["capabilities"] == {"roots": {}}
    assert greeting["params"]["clientInfo"]["name"] == "raw-test-client"


async def test_removed_methods_and_unknown_versions_are_refused(server):
    async with server.client(MODERN) as client, server.client("2099-01-01") as future:
        refused = await future.call("echo")
        assert (refused.status, refused.error["code"], refused.error["data"]["supported"]) == (400, -32022, [MODERN])
        for method in ("ping", "initialize", "logging/setLevel", "resources/subscribe", "tasks/list"):
            assert (await client.request(method)).status == 404


async def test_each_set_of_capabilities_has_a_process_up_to_a_limit(server):
    async def pid(capabilities):
        async with server.client(MODERN, capabilities=capabilities) as client:
            return await value(client, "pid")

    oldest = await pid({"roots": {}, "sampling": {}})
    assert await pid({"sampling": {}, "roots": {}}) == oldest
    assert len({oldest} | {await pid({"experimental": {"n": number}}) for number in range(8)}) == 9
    assert await eventually(lambda: server.endings) == {oldest: "closed"}


@pytest.mark.parametrize("method", ["elicitation/create", "sampling/createMessage", "roots/list"])
async def test_a_question_parks_the_call_which_runs_once(server, method):
    async with server.client(MODERN, capabilities=ASKABLE) as client:
        asked = await client.call("ask", {"method": method})
        assert asked.result["resultType"] == "input_required"
        assert list(asked.result["inputRequests"].values()) == [{"method": method, "params": {"message": "?"}}]
        assert await value(client, "ask", {"method": method}, params=answering(asked, {"a": 1})) == {"a": 1}
        assert [call["params"]["name"] for call in await received(client, "tools/call")] == ["ask", "seen"]


async def test_request_state_serves_its_owner_and_request_once(server):
    async with server.client(MODERN, capabilities=ASKABLE) as ann, server.client(MODERN, "bob") as bob:
        first = await ann.call("ask")
        again = await ann.call("ask", params={"requestState": first.result["requestState"]})
        assert again.result["inputRequests"] == first.result["inputRequests"]
        good = answering(again, {"a": 1})
        for client, tool, params in [
            (bob, "ask", good),
            (ann, "echo", good),
            (ann, "ask", answering(first, {"a": 1})),
            (ann, "ask", answering(again, "not an object")),
            (ann, "ask", good | {"requestState": good["requestState"] + "x"}),
            (ann, "ask", good | {"requestState": {}}),
        ]:
            refused = await client.call(tool, params=params)
            assert (refused.status, refused.error["code"]) == (400, -32602)
        assert await value(ann, "ask", params=good) == {"a": 1}
        assert (await ann.call("ask", params=good)).status == 400


async def test_calls_that_ask_at_once_each_get_their_own_answer(server):
    async def converse(client, message):
        reply = await client.call("ask", {"message": message})
        while reply.result["resultType"] == "input_required":
            asked = reply.result["inputRequests"]
            responses = {key: {"to": entry["params"]["message"]} for key, entry in asked.items()}
            reply = await client.call("ask", params=answering(reply, {}) | {"inputResponses": responses})
        return json.loads(reply.text)["to"]

    async with server.client(MODERN, capabilities=ASKABLE) as client:
        assert await asyncio.gather(*(converse(client, number) for number in range(20))) == list(range(20))


async def test_an_abandoned_call_expires_and_is_cancelled(server, monkeypatch):
    monkeypatch.setattr(input_requests, "PARK_SECONDS", 0.1)
    async with server.client(MODERN, capabilities=ASKABLE) as client:
        asked = await client.call("ask")
        await eventually(lambda: received(client, "notifications/cancelled"))
        assert (await client.call("ask", params=answering(asked, {}))).status == 400


async def test_an_answer_after_the_process_ended_is_not_called_safe_to_repeat(server):
    async with server.client(MODERN, capabilities=ASKABLE) as client:
        asked = await client.call("ask")
        await client.call("exit")
        late = await client.call("ask", params=answering(asked, {}))
    assert late.error["code"] == -32602 or late.outcome == "unknown"
    assert len(server.children) == 1


async def test_ping_is_answered_and_an_undeclared_question_declined(server):
    async with server.client(MODERN) as client:
        assert (await value(client, "ask"))["code"] == -32601
        await client.call("ask", {"method": "ping"})
        assert (await received(client, None))[-1]["result"] == {}


async def test_roots_that_are_wanted_outside_a_call_are_asked_at_the_next(scripted):
    server = await scripted("--eras", "legacy", "--wants-roots")
    async with server.client(MODERN, capabilities=ASKABLE) as client:

        async def question():
            reply = await client.call("echo")
            return reply if reply.result["resultType"] == "input_required" else None

        await client.call("echo", params=answering(await eventually(question), {"roots": []}))
        assert await eventually(lambda: value(client, "roots")) == {"roots": []}


@pytest.mark.parametrize(("level", "expected"), [(None, []), ("warning", ["error"]), ("debug", ["debug", "error"])])
async def test_logs_go_only_to_requests_that_want_their_level(server, level, expected):
    async with server.client(MODERN) as client:
        reply = await client.call("log", meta={META + "logLevel": level} if level else None)
        assert [message["params"]["level"] for message in reply.messages[:-1]] == expected
        assert [told["params"]["level"] for told in await received(client, "logging/setLevel")] == [level] * bool(level)


@pytest.mark.parametrize("server_era", ["legacy", "modern"])
async def test_listeners_get_what_they_asked_for_under_their_own_ids(scripted, server_era):
    server = await scripted("--eras", server_era)
    async with server.client(MODERN) as client:
        filters = {"all": {"toolsListChanged": True}, "one": {"toolsListChanged": False}}
        streams = {}
        for name, wanted in filters.items():
            params = {"notifications": wanted | {"resourceSubscriptions": ["x:1"]}}
            streams[name] = await client.request("subscriptions/listen", params, id=name, stream=True)
            acknowledged = await streams[name].next_message()
            assert acknowledged["params"]["notifications"]["resourceSubscriptions"] == ["x:1"]
        await client.call("change")
        for uri in ("x:2", "x:1"):
            await client.call("update", {"uri": uri})
        assert (await streams["all"].next_message())["method"] == "notifications/tools/list_changed"
        for name, stream in streams.items():
            assert (await stream.next_message())["params"] == {"uri": "x:1", "_meta": {META + "subscriptionId": name}}
            stream.close()
        if server_era == "legacy":
            assert len(await eventually(lambda: received(client, "resources/unsubscribe"))) == 1
            assert len(await received(client, "resources/subscribe")) == 1
