"""A refused or failed call costs only that call: clients before 2026-07-28 get its error with HTTP 200."""

import pytest
from aiohttp import web

from testbed import reference
from testbed.deployment import Up
from testbed.wait import eventually
from tests.support.checks import assert_failure, assert_works
from tests.support.folder import Folder
from tests.support.mcp_client import LEGACY, MODERN
from trunkline_common.base.errors import OVERLOADED, UPSTREAM_LOST, Failure, Reason
from trunkline_gateway.statuses import KEEP_THEIR_STATUS

BATCHING = "2025-03-26"
NO_BIG = {"rules": [{"tools": ["big"], "effect": "deny"}]}


def answer_posts(upstream, respond):
    async def intercept(request, seen):
        return respond() if seen.http_method == "POST" else None

    upstream.intercept = intercept


def own_error(status, code=-32000):
    error = {"jsonrpc": "2.0", "id": "server-error", "error": {"code": code, "message": "No."}}
    return lambda: web.json_response(error, status=status)


@pytest.mark.parametrize(("revision", "status"), [(BATCHING, 200), ("2025-06-18", 200), (LEGACY, 200), (MODERN, 403)])
async def test_a_denial_has_200_before_2026_and_is_counted_as_an_error(deployment, folder, upstream, revision, status):
    def counted():
        return deployment.metric("trunkline_gateway_requests_total", status="403", reason="tool_denied")

    folder.apply(servers={"ruled": upstream.spec | NO_BIG})
    before = counted()
    async with folder.client("ruled", revision) as client:
        reply = await client.call("big", id="mine")
        assert (reply.status, reply.messages[-1]["id"], reply.reason) == (status, "mine", "tool_denied")
        await assert_works(client)
    await eventually(lambda: counted() == before + 1)


async def test_a_disabled_server_answers_each_kind_of_request_so_that_the_session_lives(deployment, upstream):
    folder = Folder(deployment, servers={"mock": upstream.spec})
    async with folder.client("mock", BATCHING) as client, folder.client("mock", handshake=False) as newcomer:
        folder.apply(servers={"mock": upstream.spec | {"disabled": True}})

        large = await client.call("echo", {"text": "x" * 2**20}, id="large")
        assert (large.status, large.messages[-1]["id"], large.error["data"]["retryAfter"]) == (200, "large", 30)
        batch = await client.post(
            [client.message("ping", id=1), {"jsonrpc": "2.0", "method": "x"}, client.message("ping", id=2)]
        )
        assert (batch.status, [message["id"] for message in batch.messages]) == (200, [1, 2])
        for reply in (large, batch, await client.notify("notifications/cancelled"), await newcomer.initialize()):
            assert (reply.status, reply.reason, reply.outcome) == (200, "server_disabled", "not_started")
        for reply in (await (await client.get()).read(), await client.delete(), await client.post(b"{")):
            assert (reply.status, reply.reason) == (503, "server_disabled")

        folder.apply(servers={"mock": upstream.spec | {"disabled": False}})
        await assert_works(client)


async def test_a_refused_resumption_never_says_that_its_call_did_not_start(upstream, tag):
    with Up(env={"TRUNKLINE_MAX_CALLER_STREAMS": "1"}) as up:
        folder = Folder(up, servers={"mock": upstream.spec})
        async with folder.client("mock") as client:
            first = await client.call("hold", {"tag": tag}, id="mine", stream=True)
            event_id = (await first.next_event()).id
            only_stream = await client.get()
            resumed = await (await client.get(event_id)).read()
            assert (only_stream.status, resumed.is_stream, resumed.messages[-1]["id"]) == (200, True, "mine")
            assert_failure(resumed, "too_many_requests", "unknown")

            folder.apply(servers={"mock": upstream.spec | {"disabled": True}})
            assert_failure(await (await client.get(event_id)).read(), "server_disabled", "unknown", 503)


@pytest.mark.parametrize("status", [400, 401, 403, 405, 413, 429, 500, 503])
async def test_an_upstreams_http_error_has_200(folder, upstream, status):
    async with folder.client("mock") as client:
        answer_posts(upstream, lambda: web.Response(status=status, text="No.", headers={"retry-after": "7"}))
        for reply in (await client.call("echo"), await client.notify("notifications/roots/list_changed")):
            assert (reply.status, reply.error["data"]["status"]) == (200, status)
            assert_failure(reply, "upstream_unauthorized" if status in (401, 403) else "upstream_refused", "unknown")
        upstream.intercept = None
        await assert_works(client)


@pytest.mark.parametrize(("status", "code"), [(400, -32602), (409, -32000), (429, -32000), (500, -32603)])
async def test_a_servers_own_error_has_200_and_the_id_of_the_request(folder, upstream, status, code):
    async with folder.client("mock", BATCHING) as client:
        answer_posts(upstream, own_error(status, code))
        request = client.message("tools/call", {"name": "echo"}, id="mine")
        for reply in (await client.post(request), await client.post([request])):
            assert (reply.status, reply.messages[-1]["id"], reply.error["code"]) == (200, "mine", code)


async def test_a_server_that_reports_a_lost_session_with_400_is_heard_as_such(up, upstream):
    async with Folder(up, servers={"mock": upstream.spec}).client("mock") as client:
        answer_posts(upstream, own_error(400))
        assert (await client.call("echo")).status == 400


@pytest.mark.parametrize(
    ("reason", "given", "seconds"),
    [
        (OVERLOADED, {}, 1),
        (OVERLOADED, {"headers": {"retry-after": "30"}}, 30),
        (OVERLOADED, {"data": {"retryAfter": 30}}, 30),
        (OVERLOADED, {"data": {"retryAfter": "1\r\nx: y"}}, 1),
        (UPSTREAM_LOST, {"headers": {"retry-after": "7"}}, 7),
        (UPSTREAM_LOST, {"headers": {"retry-after": "9" * 5000}}, None),
        (UPSTREAM_LOST, {}, None),
    ],
)
def test_the_wait_is_in_the_data_whenever_it_is_in_the_header(reason, given, seconds):
    failure = Failure(reason, "No.", **given)
    assert (failure.data.get("retryAfter"), failure.headers.get("retry-after")) == (seconds, seconds and str(seconds))


def test_each_reason_that_keeps_its_status_exists_and_is_marked_in_the_reference():
    page = reference.render()
    assert page.count(" **always** |") == len(KEEP_THEIR_STATUS)
    assert {name for name, reason in Reason.all.items() if reason.status == 401} <= KEEP_THEIR_STATUS
