"""A legacy client of a modern-only stdio server, and of a legacy one where the two must look alike."""

import json

import pytest

from tests.support.mcp_client import META

from .front import received

both = pytest.mark.parametrize("server_era", ["legacy", "modern"])


@pytest.fixture
async def server(scripted):
    return await scripted("--eras", "modern")


@pytest.mark.parametrize("version", ["2025-03-26", "2025-11-25"])
async def test_the_greeting_comes_from_discovery(server, version):
    async with server.client(version, capabilities={"sampling": {}, "tasks": {}}) as client:
        assert client.server == {
            "protocolVersion": version,
            "capabilities": {"tools": {"listChanged": True}, "resources": {"subscribe": True}, "logging": {}},
            "serverInfo": {"name": "scripted", "version": "1"},
        }
        assert (await client.request("ping")).result == {}
        assert (await client.request("logging/setLevel", {"level": "error"})).result == {}
        assert (await received(client, "tools/call"))[0]["params"]["_meta"] == {
            META + "protocolVersion": "2026-07-28",
            META + "clientCapabilities": {"sampling": {}},
            META + "clientInfo": {"name": "raw-test-client", "version": "1"},
            META + "logLevel": "error",
        }


async def test_a_client_with_huge_capabilities_still_gets_a_short_session(server):
    capabilities = {"elicitation": {"url": {}}, "experimental": {"x": "y" * 5000}}
    async with server.client(capabilities=capabilities) as client:
        assert len(client.session) < 200
        meta = (await received(client, "tools/call"))[0]["params"]["_meta"]
    assert meta[META + "clientCapabilities"] == {"elicitation": {"url": {}}}


@both
@pytest.mark.parametrize("method", ["elicitation/create", "sampling/createMessage", "roots/list"])
async def test_a_question_travels_on_the_calls_stream(scripted, server_era, method):
    server = await scripted("--eras", server_era)
    async with server.client() as client:
        await client.get()
        call = await client.call("ask", {"method": method}, stream=True)
        question = await call.next_message()
        assert (question["method"], question["params"]) == (method, {"message": "?"})
        assert (await client.answer(question, {"a": 1})).status == 202
        assert json.loads((await call.read()).text) == {"a": 1}


async def test_an_error_in_answer_to_a_question_ends_the_call(server):
    async with server.client() as client:
        call = await client.call("ask", id="call", stream=True)
        error = {"code": -1, "message": "Rejected"}
        await client.post({"jsonrpc": "2.0", "id": (await call.next_message())["id"], "error": error})
        assert (await call.read()).messages[-1] == {"jsonrpc": "2.0", "id": "call", "error": error}


async def test_a_server_that_never_stops_asking_is_cut_off(server):
    async with server.client() as client:
        endless = {"resultType": "input_required", "inputRequests": {"it": {"method": "roots/list"}}}
        call = await client.call("result", endless, stream=True)
        while "method" in (message := await call.next_message()):
            await client.answer(message, {"roots": []})
    assert (call.reason, call.outcome) == ("too_many_rounds", "unknown")


async def test_structured_content_that_is_no_object_becomes_text(server):
    async with server.client() as client:
        reply = await client.call("result", {"content": [], "structuredContent": [1, 2], "ttlMs": 5})
    assert reply.result == {"content": [{"type": "text", "text": "[1, 2]"}]}


@both
async def test_changes_come_on_the_get_stream_and_logs_with_their_call(scripted, server_era):
    server = await scripted("--eras", server_era)
    async with server.client() as client:
        changes = await client.get()
        assert [message["params"]["data"] for message in (await client.call("log")).messages[:-1]] == ["debug", "error"]
        await client.request("resources/subscribe", {"uri": "x:1"})
        await client.call("update", {"uri": "x:1"})
        await client.call("change")
        assert [await changes.next_message(), await changes.next_message()] == [
            {"jsonrpc": "2.0", "method": "notifications/resources/updated", "params": {"uri": "x:1"}},
            {"jsonrpc": "2.0", "method": "notifications/tools/list_changed", "params": {}},
        ]
        await client.delete()
        assert await changes.next_message() is None
