"""Calls to stdio servers. Most of it must hold for every pairing of a client's era with a server's."""

import asyncio

import pytest

from testbed.wait import eventually
from tests.support.mcp_client import ERAS, LEGACY, META, MODERN

from .front import received, value

pairs = pytest.mark.parametrize("server_era", ["legacy", "modern"])
eras = pytest.mark.parametrize("era", ERAS)


@pairs
@eras
async def test_text_around_the_replies_goes_to_the_log(scripted, era, server_era):
    server = await scripted("--chatter", "--eras", server_era)
    async with server.client(era) as client:
        assert [await value(client, "echo", {"text": text}) for text in ("a", "é\n☃")] == ["a", "é\n☃"]
    assert {b"Starting the server", b"plain text", b'{"level": "info", "error": null}', b"loading... "} == {*server.log}


@pairs
@eras
async def test_overlapping_calls_with_one_id_and_token_stay_apart(scripted, era, server_era):
    server = await scripted("--eras", server_era)
    async with server.client(era) as client:
        options = {"id": "same", "meta": {"progressToken": "same"}, "stream": True}
        held = {text: await client.call("hold", {"text": text}, **options) for text in ("one", "two")}
        assert await value(client, "echo", {"text": "quick"}, id="same") == "quick"
        await client.call("release")
        for text, reply in held.items():
            progress, final = (await reply.read()).messages
            assert progress["params"] == {"progressToken": "same", "progress": 1, "message": text}
            assert (final["id"], reply.text) == ("same", f'"{text}"')
        ids = [call["id"] for call in await received(client, "tools/call")]
        assert len(ids) == len(set(ids)) == 5


@pairs
@eras
async def test_unknown_fields_and_big_numbers_arrive_unchanged(scripted, era, server_era):
    server = await scripted("--eras", server_era)
    result = {"content": [], "structuredContent": {"n": 10**30}, "novel": [1.5], "_meta": {"example.com/k": "v"}}
    async with server.client(era) as client:
        reply = await client.call("result", result, id=2**70)
    assert reply.messages[0]["id"] == 2**70
    assert reply.result.pop("resultType", None) == ("complete" if era == MODERN else None)
    reply.result["_meta"].pop(META + "serverInfo", None)
    assert reply.result == result


@pairs
@eras
async def test_the_trace_reaches_the_server_in_meta(scripted, era, server_era):
    server = await scripted("--eras", server_era)
    trace = {"traceparent": f"00-{'1' * 32}-{'2' * 16}-01", "tracestate": "a=b"}
    async with server.client(era) as client:
        seen = await value(client, "seen", headers=trace, meta={"example.com/k": 1})
    meta = seen[-1]["params"]["_meta"]
    assert meta.items() >= (trace | {"example.com/k": 1}).items()
    assert any(key.startswith(META) for key in meta) == (server_era == "modern")


@pairs
@eras
async def test_a_cancelled_call_is_cancelled_once_under_the_servers_id(scripted, era, server_era):
    server = await scripted("--eras", server_era)
    async with server.client(era) as client:
        held = await client.call("hold", id="mine", meta={"progressToken": 1}, stream=True)
        if era == LEGACY:
            assert (await client.notify("notifications/cancelled", {"requestId": "mine"})).status == 202
        held.close()
        await eventually(lambda: received(client, "notifications/cancelled"))
        call = (await received(client, "tools/call"))[0]
        assert [told["params"] for told in await received(client, "notifications/cancelled")] == [
            {"requestId": call["id"]}
        ]


@pairs
@eras
async def test_errors_have_the_code_and_status_of_the_clients_era(scripted, era, server_era):
    server = await scripted("--eras", server_era)
    async with server.client(era) as client:
        replies = [await client.request("resources/read", {"uri": "x:y"}), await client.request("no/such")]
    expected = [(400, -32602), (404, -32601)] if era == MODERN else [(200, -32002), (200, -32601)]
    assert [(reply.status, reply.error["code"]) for reply in replies] == expected


@pairs
async def test_param_headers_are_checked_against_the_arguments(scripted, server_era):
    server = await scripted("--eras", server_era)
    async with server.client(MODERN) as client:
        for header in (None, "west"):
            refused = await client.call("regional", {"region": "east"}, headers={"mcp-param-region": header})
            assert (refused.status, refused.error["code"]) == (400, -32020)
        assert await value(client, "regional", {"region": "é"}, headers={"mcp-param-region": "=?base64?w6k=?="}) == "é"
        assert [call["params"]["name"] for call in await received(client, "tools/call")] == ["regional", "seen"]


@pairs
async def test_each_session_has_a_process_and_only_its_owner_reaches_it(scripted, server_era):
    server = await scripted("--eras", server_era)
    async with server.client() as first, server.client() as second, server.client(owner="bob") as stranger:
        pid = await value(first, "pid")
        assert pid == await value(first, "pid") != await value(second, "pid")
        assert server.endpoint.has_session(first.session)
        stranger.session = first.session
        assert (await stranger.call("pid")).status == 404
        assert (await first.delete()).status == 200
        assert server.endings[pid] == "closed"
        assert (await first.call("pid")).reason == "session_not_found"
        assert await value(second, "echo", {"text": "still here"}) == "still here"
    assert server.endpoint.holds() == set()


@pairs
async def test_sessionless_clients_share_a_process_with_their_owner_only(scripted, server_era):
    server = await scripted("--eras", server_era)
    async with server.client(MODERN) as ann, server.client(MODERN, "bob") as bob:
        pids = set(await asyncio.gather(*(value(ann, "pid") for _ in range(8))))
        assert len(pids) == 1
        assert await value(bob, "pid") not in pids
    assert len(server.children) == 2
    assert server.endpoint.holds() == {"Bearer ann", "Bearer bob"}


async def test_a_legacy_request_without_a_session_starts_nothing(scripted):
    server = await scripted()
    async with server.client(handshake=False) as client:
        assert (await client.call("pid")).status == 400
    assert not server.children


async def test_a_question_asked_before_any_stream_waits_for_the_get(scripted):
    server = await scripted("--wants-roots")
    async with server.client(capabilities={"roots": {}}) as client:
        question = await (await client.get()).next_message()
        await client.answer(question, {"roots": []})
        assert await eventually(lambda: value(client, "roots")) == {"roots": []}
