"""A session id is protocol state. It works for one identity and one server, on any gateway."""

import itertools

import pytest

from tests.support.checks import assert_failure, assert_works
from tests.support.folder import Folder
from tests.support.mcp_client import MODERN


async def test_a_session_alternates_between_gateways(cluster, upstream):
    folder = Folder(cluster, servers={"mock": upstream.spec})
    urls = [folder.url("mock", gateway) for gateway in cluster.replicas_of("gateway")]
    assert len(set(urls)) == 2
    async with folder.client("mock") as client:
        for number, client.url in zip(range(6), itertools.cycle(urls)):
            assert (await client.call("echo", {"text": str(number)})).text == str(number)
    assert len({call.session for call in upstream.executions}) == 1


async def test_the_upstreams_session_id_is_not_shown(folder, upstream):
    async with folder.client("mock") as client:
        reply = await client.call("echo")
    assert upstream.executions[0].session not in client.session + str(reply.headers)


async def test_a_session_id_authenticates_nothing(folder):
    async with folder.client("mock") as client:
        assert_failure(await client.call("echo", headers={"authorization": None}), "token_missing", status=401)
        assert (await client.get(headers={"authorization": None})).status == 401
        assert (await client.delete(headers={"authorization": None})).status == 401
        await assert_works(client)


async def test_a_session_outlives_the_token_that_opened_it(deployment, folder):
    async with folder.client("mock") as client:
        client.token = deployment.token(folder.app, "OR.Execution")
        await assert_works(client)


@pytest.mark.parametrize(
    "forge",
    [lambda real: "made-up", lambda real: real[:-4], lambda real: real[:30] + real[30:][::-1], lambda real: "é" * 40],
    ids=["invented", "cut", "altered", "not-ascii"],
)
async def test_a_forged_session_id_is_refused(folder, upstream, forge):
    async with folder.client("mock") as client:
        reply = await client.call("echo", headers={"mcp-session-id": forge(client.session)})
        assert_failure(reply, "session_not_found", status=404)
        assert upstream.executions == []
        await assert_works(client)


async def test_a_borrowed_session_id_is_refused(deployment, folder, upstream):
    folder.apply(roles={"Automation Developer": ["app:root"]}, servers={"twin": upstream.spec})
    stranger = {"authorization": f"Bearer {deployment.token()}"}
    async with folder.client("mock") as client:
        assert_failure(await client.call("echo", headers=stranger), "session_not_found", status=404)
        assert_failure(await client.call("echo", url=folder.url("twin")), "session_not_found", status=404)
        assert (await client.delete(headers=stranger)).status == 404
        assert upstream.executions == []
        await assert_works(client)


async def test_delete_ends_the_upstreams_session(folder, upstream):
    async with folder.client("mock") as client:
        await assert_works(client)
        assert (await client.delete()).status in (200, 204)
        assert upstream.executions[0].session not in upstream.sessions
        assert (await client.call("echo")).status == 404


async def test_a_notification_is_accepted_only_once_the_upstream_has_it(folder, upstream, tag):
    async with folder.client("mock") as client:
        reply = await client.notify("notifications/example", {"tag": tag})
        assert (reply.status, reply.body) == (202, b"")
        assert upstream.requests[-1].message["params"]["tag"] == tag


async def test_the_modern_era_ignores_session_ids(folder, upstream):
    async with folder.client("mock", MODERN) as client:
        reply = await client.call("echo", {"text": "x"}, headers={"mcp-session-id": "left-over"})
    assert reply.text == "x"
    assert "mcp-session-id" not in reply.headers
    assert upstream.executions[0].session is None
