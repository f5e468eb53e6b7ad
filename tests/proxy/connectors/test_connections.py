"""Users reach upstreams as themselves."""

import asyncio
import json
from contextlib import AsyncExitStack

import pytest
from mcp.types import ElicitResult
from starlette.responses import Response

from testbed.postgres import query
from tests.support.browser import async_page
from tests.support.checks import assert_failure
from tests.support.mcp_client import LEGACY, MODERN
from tests.support.official import official_client
from tests.support.people import text_of

from .conftest import pets_folder, refusal_of, users_of
from .upstream import PETS

SERVERS = ("pets", "remote")


async def ask(folder, slug, token, version=MODERN):
    async with folder.client(slug, version, token=token) as client:
        return await client.call("whoami")


def who(reply):
    return json.loads(reply.text)["body"]["user"] if reply.text.startswith("{") else reply.text


async def link_for(folder, slug, user):
    reply = await ask(folder, slug, user.token)
    assert_failure(reply, "connection_required")
    assert reply.error["data"]["url"] in reply.error["message"]
    return reply.error["data"]["url"]


async def connected(deployment, service, slug, subject):
    folder, ann = pets_folder(deployment, service), users_of(deployment)[0]
    service.connect(ann, await link_for(folder, slug, ann), subject)
    return folder, ann


def mine(folder, user):
    return [item for item in user.api("GET", "/me/connections").json()["items"] if item["tenant"] == folder.tenant]


@pytest.mark.parametrize("slug", SERVERS)
async def test_the_upstream_sees_each_users_own_token(deployment, service, slug):
    folder, (ann, bob, _) = pets_folder(deployment, service), users_of(deployment)
    clients = len(service.oauth.clients)
    service.connect(ann, await link_for(folder, slug, ann), "ann")
    service.connect(bob, await link_for(folder, slug, bob), "bob")
    calls = [ask(folder, slug, user.token, version) for version in (LEGACY, MODERN) for user in (ann, bob)]
    assert [who(reply) for reply in await asyncio.gather(*calls)] == ["ann", "bob", "ann", "bob"]
    assert len(service.oauth.clients) - clients == (slug == "remote")
    assert ann.token not in str(service.requests)
    logs = deployment.logs()
    assert not [token for token in (*service.oauth.access, *service.oauth.refresh) if token in logs]


async def test_tokens_without_a_user_can_list_but_not_call(deployment, service):
    folder, ann = await connected(deployment, service, "pets", "ann")
    for token, named in ((ann.personal_token(), "personal access token"), (folder.token, "client credentials")):
        async with folder.client("pets", token=token) as client:
            assert "whoami" in [tool["name"] for tool in (await client.request("tools/list")).result["tools"]]
            before = len(service.requests)
            reply = await client.call("whoami")
        assert_failure(reply, "user_required", status=200)
        assert named in reply.error["message"]
        assert_failure(await ask(folder, "remote", token), "user_required")
        assert len(service.requests) == before


@pytest.mark.parametrize(("slug", "mode"), [("pets", "legacy"), ("pets", "auto"), ("remote", MODERN)])
async def test_a_client_that_shows_links_finishes_its_call_after_the_sign_in(up, service, slug, mode, tag):
    folder, ann = pets_folder(up, service), users_of(up)[0]
    signing_in = []

    async def open_browser(context, params):
        signing_in.append(asyncio.create_task(asyncio.to_thread(service.connect, ann, params.url, tag)))
        return ElicitResult(action="accept")

    async with official_client(folder.url(slug), ann.token, mode=mode, elicitation_callback=open_browser) as client:
        result = await client.call_tool("whoami", {})
    assert tag in result.content[0].text
    assert len(await asyncio.gather(*signing_in)) == 1


async def test_a_declined_link_ends_the_call_and_a_handshake_gets_the_elicitation_error(up, service):
    folder, ann = pets_folder(up, service), users_of(up)[0]
    options = {"token": ann.token, "capabilities": {"elicitation": {"url": {}}}}
    async with folder.client("pets", MODERN, **options) as client:
        (key,) = (await client.call("whoami")).result["inputRequests"]
        declined = await client.call("whoami", params={"inputResponses": {key: {"action": "decline"}}})
    assert_failure(declined, "connection_required")
    async with folder.client("remote", handshake=False, **options) as client:
        error = (await client.initialize()).error
        assert error["code"] == -32042
        service.connect(ann, error["data"]["elicitations"][0]["url"], "ann")
        await client.initialize()
        assert (await client.call("whoami")).text == "ann"


async def test_only_its_user_can_complete_a_link_and_only_once(up, service):
    folder, (ann, bob, _) = pets_folder(up, service), users_of(up)
    link = await link_for(folder, "pets", ann)
    assert bob.visit(link).status_code == 403
    assert "incomplete or altered" in text_of(ann.visit(link[:-3]))
    assert bob.http.get(service.sign_in(ann, link, "x")).status_code == 403
    assert up.http.get(service.sign_in(ann, link, "x")).status_code == 403
    mixed_up = service.sign_in(ann, link, "x").partition("&iss=")[0] + "&iss=https://other.example"
    assert "another service" in text_of(ann.http.get(mixed_up))
    for user in (ann, bob):
        assert_failure(await ask(folder, "pets", user.token), "connection_required")
    callback = service.sign_in(ann, link, "ann")
    assert [ann.http.get(callback).status_code for _ in range(2)] == [200, 400]
    assert who(await ask(folder, "pets", ann.token)) == "ann"


async def test_a_token_goes_only_where_its_user_agreed(up, service):
    folder, ann = await connected(up, service, "pets", "ann")
    pets = {"openapi": PETS, "connection": "api"}
    folder.apply(connectors={"pets": pets | {"baseUrl": service.url.replace("127.0.0.1", "localhost") + "/api"}})
    assert "localhost" in text_of(ann.visit(await link_for(folder, "pets", ann)))
    folder.apply(connectors={"pets": pets | {"baseUrl": f"{service.url}/api"}})
    assert who(await ask(folder, "pets", ann.token)) == "ann"
    folder.apply(connections={"api": service.connection(up)})
    assert_failure(await ask(folder, "pets", ann.token), "connection_required")


async def test_a_shared_account_is_connected_by_an_editor_and_serves_everyone(up, service):
    folder, (ann, _, developer) = pets_folder(up, service, "shared"), users_of(up)
    refused = await ask(folder, "remote", ann.token)
    assert "Connections.Edit" in refused.error["message"]
    assert "url" not in refused.error["data"]
    service.connect(developer, await link_for(folder, "remote", developer), "team")
    assert [who(await ask(folder, "remote", token)) for token in (ann.token, folder.token)] == ["team", "team"]
    assert mine(folder, ann) == []
    assert ann.api("DELETE", f"/me/connections/{mine(folder, developer)[0]['id']}").status_code == 404


@pytest.mark.parametrize("slug", SERVERS)
async def test_a_rejected_token_is_refreshed_once_and_an_ended_grant_asks_again(up, service, slug, tag):
    folder, ann = await connected(up, service, slug, tag)
    service.oauth.expire(tag)
    replies = await asyncio.gather(*(ask(folder, slug, ann.token) for _ in range(8)))
    assert {who(reply) for reply in replies} == {tag}
    assert service.oauth.refreshed.count(tag) == 1
    service.oauth.expire(tag, for_good=True)
    service.connect(ann, await link_for(folder, slug, ann), "again")
    assert who(await ask(folder, slug, ann.token)) == "again"


async def test_a_token_is_refreshed_before_it_expires(up, service, tag):
    service.oauth.lifetimes[tag] = 1
    folder, ann = await connected(up, service, "pets", tag)
    async with asyncio.timeout(30):
        while tag not in service.oauth.refreshed:
            assert who(await ask(folder, "pets", ann.token)) == tag
    assert who(await ask(folder, "pets", ann.token)) == tag
    assert service.oauth.refreshed.count(tag) == 1


async def test_an_upstream_that_keeps_refusing_is_asked_twice_and_the_account_stays(up, service, tag):
    folder, ann = await connected(up, service, "pets", tag)
    service.answers["/api/whoami"] = [Response(status_code=401), Response(status_code=401)]
    assert_failure(await ask(folder, "pets", ann.token), "upstream_unauthorized")
    assert who(await ask(folder, "pets", ann.token)) == tag


async def test_two_proxies_refresh_once_and_warm_calls_need_no_table(cluster, service, tag):
    folder, ann = await connected(cluster, service, "pets", tag)
    second = cluster.add("proxy")
    try:
        async with AsyncExitStack() as stack, asyncio.timeout(90):
            sessions = {}  # a session stays with the proxy that opened it
            while len(sessions) < 2:
                client = await stack.enter_async_context(folder.client("pets", token=ann.token))
                before = second.metric("trunkline_executor_calls_total")
                assert who(await client.call("whoami")) == tag
                sessions[second.metric("trunkline_executor_calls_total") > before] = client

            async def everyone():
                calls = [client.call("whoami") for client in sessions.values() for _ in range(4)]
                return {who(reply) for reply in await asyncio.gather(*calls)}

            service.oauth.expire(tag)
            assert await everyone() == {tag}
            assert service.oauth.refreshed.count(tag) == 1

            stored = await asyncio.to_thread(query, cluster.database_url, "SELECT sealed FROM account_tokens")
            assert stored
            assert not [token for token in service.oauth.refresh for row in stored if token.encode() in row[0]]
            await asyncio.to_thread(query, cluster.database_url, "ALTER TABLE account_tokens RENAME TO away")
            try:
                assert await everyone() == {tag}
            finally:
                await asyncio.to_thread(query, cluster.database_url, "ALTER TABLE away RENAME TO account_tokens")

            (account,) = [item for item in mine(folder, ann) if item["connected"]]
            assert ann.api("DELETE", f"/me/connections/{account['id']}").status_code == 204
            cluster.settle()
            for client in sessions.values():
                assert_failure(await client.call("whoami"), "connection_required")
    finally:
        second.stop()
        cluster.replicas.remove(second)


async def test_the_command_line_lists_links_and_removes(up, service):
    folder, (ann, bob, _) = pets_folder(up, service), users_of(up)
    (entry,) = mine(folder, ann)

    def run(*arguments):
        env = {"TRUNKLINE_ACCESS_TOKEN": ann.token, "TRUNKLINE_CLIENT_ID": "", "TRUNKLINE_CLIENT_SECRET": ""}
        return up.cli("connections", *arguments, env=env).stdout.strip()

    service.connect(ann, run("link", entry["id"][:8]), "ann")
    (line,) = [line for line in run("list").splitlines() if folder.tenant in line]
    assert line.split()[1:] == [
        "mcp",
        "perUser",
        folder.tenant,
        "Shared",
        f"{service.url}/mcp",
        mine(folder, ann)[0]["connected"],
    ]
    assert bob.api("DELETE", f"/me/connections/{entry['id']}").status_code == 404
    assert who(await ask(folder, "remote", ann.token)) == "ann"
    run("remove", entry["id"][:8])
    assert_failure(await ask(folder, "remote", ann.token), "connection_required")


async def test_the_console_connects_and_removes(up, service):
    folder, ann = pets_folder(up, service), users_of(up)[0]
    async with async_page() as page:
        page.on("dialog", lambda dialog: dialog.accept())
        await page.goto(f"{up.url}/console/{up.org}/connections")
        await page.fill("[name=username]", ann.name)
        await page.fill("[name=password]", ann.password)
        await page.keyboard.press("Enter")
        row = page.get_by_role("row").filter(has_text=folder.tenant)
        await row.get_by_role("link", name="Connect").click()
        await page.get_by_role("button", name="Continue").click()
        await page.fill("[name=user]", "ann")
        await page.keyboard.press("Enter")
        await page.get_by_role("link", name="My connections").click()
        assert who(await ask(folder, "remote", ann.token)) == "ann"
        await row.get_by_role("button", name="Remove").click()
        await row.get_by_text("Not yet").wait_for()
    assert_failure(await ask(folder, "remote", ann.token), "connection_required")


async def test_metadata_for_another_server_or_issuer_is_refused(up, service, tag):
    folder, ann = pets_folder(up, service), users_of(up)[0]
    folder.apply(servers={"remote": {"type": "remote", "url": f"{service.url}/{tag}", "connection": "mcp"}})
    link = await link_for(folder, "remote", ann)
    own = {"resource": f"{service.url}/{tag}", "authorization_servers": [f"{service.url}/{tag}"]}
    for resource, server, why in (
        (own | {"resource": f"{service.url}/mcp"}, None, "another server"),
        (own | {"authorization_servers": ["file:///etc"]}, None, "HTTPS URL"),
        (own, {"issuer": service.url}, "another issuer"),
        (own, {"issuer": f"{service.url}/{tag}"}, "PKCE"),
    ):
        service.answers[f"/.well-known/oauth-protected-resource/{tag}"] = [Response(json.dumps(resource))]
        service.answers[f"/.well-known/oauth-authorization-server/{tag}"] = [Response(json.dumps(server))]
        assert why in text_of(ann.visit(link))


def test_incomplete_connections_are_refused(up, service):
    folder = pets_folder(up, service)
    assert "needs a tokenUrl" in refusal_of(folder, connections={"x": {"mode": "shared", "clientSecret": "s"}})
    assert "no connection named nil" in refusal_of(
        folder, connectors={"x": {"openapi": service.url, "connection": "nil"}}
    )
    assert "needs authorizationUrl" in refusal_of(
        folder, connectors={"x": {"openapi": service.url, "connection": "mcp"}}
    )
    moved = service.connection(up) | {"tokenUrl": f"{service.url}/elsewhere", "clientSecret": "********"}
    assert "entered again" in refusal_of(folder, connections={"api": moved})
