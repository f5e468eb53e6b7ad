"""Each bad request gets an error that names the cause. It reaches no server, and the next call works."""

import json

import pytest

from tests.support.checks import assert_failure, assert_works
from tests.support.mcp_client import META, MODERN


@pytest.fixture
async def client(folder, upstream, version):
    async with folder.client("mock", version) as client:
        await assert_works(client)
        seen = len(upstream.requests)
        yield client
        assert upstream.requests[seen:] == []
        await assert_works(client)


@pytest.mark.parametrize(
    "body",
    [b"", b"{", b'{"jsonrpc":"2.0","id":1,"method":"ping"} more', b'{"jsonrpc":"2.0","id":1,"method":"\xff"}', b"NaN"],
)
async def test_malformed_json(client, body):
    reply = await client.post(body)
    assert_failure(reply, "malformed_json", status=400)
    assert reply.error["code"] == -32700


@pytest.mark.parametrize(
    "message",
    [
        7,
        [],
        {},
        {"id": 1, "method": "ping"},
        {"jsonrpc": "2.0", "id": 1, "method": 7},
        {"jsonrpc": "2.0", "id": None, "method": "ping"},
        {"jsonrpc": "2.0", "id": {}, "method": "ping"},
    ],
    ids=json.dumps,
)
async def test_json_that_is_no_message(client, message):
    reply = await client.post(json.dumps(message).encode())
    assert_failure(reply, "invalid_message", status=400)
    assert reply.error["code"] == -32600


@pytest.mark.parametrize("content_type", ["text/plain", "application/x-www-form-urlencoded", None])
async def test_a_wrong_content_type(client, content_type):
    reply = await client.call("echo", headers={"content-type": content_type})
    assert_failure(reply, "unsupported_media_type", status=415)
    assert "application/json" in reply.error["message"]


async def test_an_accept_header_that_rules_out_every_reply(client):
    assert_failure(await client.call("echo", headers={"accept": "text/html"}), "not_acceptable", status=406)


async def test_another_http_method(client):
    reply = await client.send("PUT", b"{}")
    assert reply.status == 405
    assert "POST" in reply.headers["allow"]


async def test_a_folder_name_where_the_key_belongs(folder, client):
    reply = await client.call("echo", url=client.url.replace(folder.key, folder.name))
    assert_failure(reply, "folder_key_invalid", status=400)
    assert "GUID" in reply.error["message"]


async def test_a_slug_that_the_folder_lacks(folder, client):
    assert_failure(await client.call("echo", url=folder.url("missing")), "server_not_found", status=404)


async def test_a_foreign_origin(client):
    assert_failure(
        await client.call("echo", headers={"origin": "https://other.example"}), "origin_not_allowed", status=403
    )


async def test_a_foreign_host(client):
    assert_failure(await client.call("echo", headers={"host": "other.example"}), "host_not_allowed", status=421)


@pytest.mark.parametrize("depth", [201, 100_000])
async def test_json_nested_too_deep(client, depth):
    message = json.dumps(client.message("ping", {"deep": "HERE"}))
    reply = await client.post(message.replace('"HERE"', "[" * (depth - 2) + "]" * (depth - 2)).encode())
    assert_failure(reply, "message_too_deep", status=400)
    assert "200" in reply.error["message"]


async def test_json_nested_to_the_limit_and_brackets_in_text_pass(folder):
    deep = json.loads("[" * 197 + "]" * 197)  # inside the message, its params and their arguments
    async with folder.client("mock") as client:
        assert (await client.call("echo", {"text": '\\"' + "[" * 500, "deep": deep})).text.endswith("[" * 500)


async def test_lenient_spellings_pass(deployment, folder):
    headers = {"content-type": "Application/JSON; charset=utf-8", "accept": "*/*", "origin": deployment.url}
    async with folder.client("mock") as client:
        url = client.url.replace(folder.key, folder.key.upper()) + "/"
        assert (await client.call("echo", {"text": "x"}, headers=headers, url=url)).text == "x"


@pytest.mark.parametrize("headers", [{"mcp-name": "another"}, {"mcp-method": "tools/list"}, {"mcp-name": None}])
async def test_modern_headers_that_disagree_with_the_body(folder, upstream, headers):
    async with folder.client("mock", MODERN) as client:
        reply = await client.call("echo", headers=headers, id=5)
    assert (reply.status, reply.error["code"], reply.messages[-1]["id"]) == (400, -32020, 5)
    assert upstream.executions == []


async def test_a_modern_request_without_its_meta(folder, upstream):
    async with folder.client("mock", MODERN) as client:
        message = client.message("tools/call", {"name": "echo"})
        del message["params"]["_meta"][META + "clientCapabilities"]
        reply = await client.post(message)
    assert (reply.status, reply.error["code"]) == (400, -32602)
    assert upstream.executions == []
