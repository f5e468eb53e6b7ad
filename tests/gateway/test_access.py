"""Who may call: a token on every request, a role in the folder, and a scope."""

import base64
import json
import time
import uuid

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from testbed.wait import eventually
from tests.support.checks import assert_failure, assert_works
from tests.support.folder import Folder
from tests.support.mcp_client import MODERN, McpClient


def _claims(token):
    return jwt.decode(token, options={"verify_signature": False})


def _unsigned(token):
    return jwt.encode(_claims(token), None, "none", {"kid": jwt.get_unverified_header(token)["kid"]})


def _signed_by_a_stranger(token):
    return jwt.encode(
        _claims(token), ec.generate_private_key(ec.SECP256R1()), "ES256", jwt.get_unverified_header(token)
    )


def _with_another_prt_id(token):
    header, _, signature = token.split(".")
    claims = json.dumps(_claims(token) | {"prt_id": str(uuid.uuid4())}).encode()
    return f"{header}.{base64.urlsafe_b64encode(claims).rstrip(b'=').decode()}.{signature}"


@pytest.mark.parametrize("forge", [_unsigned, _signed_by_a_stranger, _with_another_prt_id, lambda token: "text"])
async def test_a_forged_token_is_refused(folder, upstream, forge):
    async with folder.client("mock", MODERN, token=forge(folder.token)) as client:
        reply = await client.call("echo")
        assert_failure(reply, "token_invalid", status=401)
        assert reply.headers["www-authenticate"].startswith("Bearer ")
        assert upstream.requests == []
        client.token = folder.token
        await assert_works(client)


async def test_a_real_token_of_another_organization_is_refused(cluster, upstream):
    folder = Folder(cluster, servers={"mock": upstream.spec})
    cluster.add_org("rival", {"apps": {folder.app: cluster.app(admin=True)}})
    async with folder.client("mock", MODERN, token=cluster.token(folder.app, org="rival")) as client:
        reply = await client.call("echo")
    assert_failure(reply, "token_invalid", status=401)
    assert "organization" in reply.error["message"]


async def test_a_token_in_the_query_is_no_token(folder):
    async with McpClient(f"{folder.url('mock')}?access_token={folder.token}", version=MODERN) as client:
        assert_failure(await client.call("echo"), "token_missing", status=401)


@pytest.mark.parametrize("token", [None, "not-a-token"])
async def test_a_stranger_cannot_tell_which_servers_exist(deployment, folder, token):
    real = folder.url("mock")
    swaps = [("mock", "none"), (folder.key, str(uuid.uuid4())), (folder.tenant, "nowhere"), ("/acme/", "/nobody/")]
    answers = set()
    for url in [real, *(real.replace(*swap) for swap in swaps)]:
        path = url.removeprefix(deployment.url)
        async with McpClient(url, token, MODERN) as client:
            reply = await client.call("echo")
        metadata = deployment.http.get(f"/.well-known/oauth-protected-resource{path}")
        challenge = reply.headers["www-authenticate"].replace(path, "")
        answers.add((reply.status, reply.reason, reply.error["message"], challenge, metadata.status_code))
    assert len(answers) == 1, answers
    assert answers.pop()[0] == 401


async def test_without_a_role_not_even_an_admin_may_call_or_tell_what_exists(deployment, folder):
    for slug in ("mock", "missing"):
        async with folder.client(slug, MODERN, token=deployment.token()) as client:
            reply = await client.call("echo")
        assert_failure(reply, "forbidden", status=403)
        assert "MCPServers.View" in reply.error["message"]


@pytest.mark.parametrize("role", ["Automation User", "Automation Developer", "Folder Administrator"])
async def test_each_role_may_call_in_its_folder_and_those_inside(deployment, upstream, role):
    inner = str(uuid.uuid4())
    servers = {"mock": upstream.spec}
    folder = Folder(deployment, role, servers=servers, folders={"Inner": {"key": inner, "servers": servers}})
    async with folder.client("mock", MODERN) as client:
        await assert_works(client)
        client.url = client.url.replace(folder.key, inner)
        await assert_works(client)


async def test_a_folders_key_works_only_in_its_tenant(folder):
    async with McpClient(folder.url("mock").replace(folder.tenant, "default"), folder.token, MODERN) as client:
        assert_failure(await client.call("echo"), "forbidden", status=403)


async def test_a_token_needs_the_scope_to_reach_a_server(deployment, folder):
    async with folder.client("mock", MODERN, token=deployment.token(folder.app, "OR.Jobs")) as client:
        reply = await client.call("echo")
        assert_failure(reply, "insufficient_scope", status=403)
        assert 'error="insufficient_scope"' in reply.headers["www-authenticate"]
        client.token = deployment.token(folder.app, "OR.Execution")
        await assert_works(client)


async def _statuses_after(change, deployment, folder, slug):
    """What each gateway says to a request that is sent once the promised two seconds are over."""
    change()
    due = time.monotonic() + 2
    async with folder.client(slug, MODERN) as client:
        await eventually(lambda: time.monotonic() > due)
        urls = [folder.url(slug, gateway) for gateway in deployment.replicas_of("gateway")]
        return {(await client.call("echo", url=url)).status for url in urls}


async def test_changes_hold_on_every_gateway_within_two_seconds(deployment, upstream):
    folder = Folder(deployment)

    def apply(**content):
        return lambda: deployment.apply(folder.manifest(**content), settle=False)

    assert await _statuses_after(apply(servers={"new": upstream.spec}), deployment, folder, "new") == {200}
    assert await _statuses_after(apply(roles={"Automation User": []}), deployment, folder, "new") == {403}


async def test_losing_the_role_ends_an_open_stream(deployment, upstream):
    folder = Folder(deployment, servers={"mock": upstream.spec})
    async with folder.client("mock", timeout=20) as client:
        stream = await client.get()
        await eventually(lambda: upstream.listeners)
        folder.apply(roles={"Automation User": []})
        await stream.read()
        assert_failure(await client.call("echo"), "forbidden", status=403)
