"""The limits on heads, manifests and lists, through a running deployment."""

import socket
from urllib.parse import urlsplit

import httpx
import pytest

from tests.support.folder import Folder
from tests.support.upstream import Upstream


def test_every_port_refuses_a_long_head(deployment):
    for replica in deployment.replicas:
        for url in filter(None, (replica.url, replica.admin_url)):
            try:
                client = socket.create_connection(("127.0.0.1", urlsplit(url).port), timeout=10)
            except ConnectionRefusedError:
                assert url == replica.url  # a service with no routes
                continue
            with client:
                client.sendall(b"GET / HTTP/1.1\r\n" + b"a: b\r\n" * 300)
                assert client.recv(12) == b"HTTP/1.1 431"


def test_a_caller_with_no_role_is_refused_before_its_manifest_is_read(deployment, tag):
    deployment.apply({"apps": {f"a{tag}": deployment.app()}})
    headers = {"authorization": f"Bearer {deployment.token(f'a{tag}')}", "content-type": "application/yaml"}
    reply = httpx.post(f"{deployment.url}/api/v1/apply", content="not: [yaml", headers=headers)
    assert (reply.status_code, reply.json()["error"]["reason"]) == (403, "forbidden")


@pytest.mark.parametrize("path", ["apply", "me/tokens"])
def test_a_post_of_very_many_values_is_refused_unparsed(deployment, path):
    headers = {"authorization": f"Bearer {deployment.token()}"}
    reply = httpx.post(f"{deployment.url}/api/v1/{path}", json=dict.fromkeys(range(30_000)), headers=headers)
    assert (reply.status_code, reply.json()["error"]["reason"]) == (413, "body_too_large")


def test_very_many_faults_are_counted_and_not_described(deployment):
    url, headers = f"{deployment.url}/api/v1/orgs/{deployment.org}", {"authorization": f"Bearer {deployment.token()}"}
    reply = httpx.put(f"{url}/groups/many", json={"members": [1] * 6000}, headers=headers)
    assert (reply.status_code, reply.json()["error"]["message"]) == (422, "has 6,000 faults")


@pytest.mark.parametrize("slug", ["pinned", "merged"])
async def test_eighty_pages_of_4_mib_are_too_large(deployment, slug):
    pages = []

    async def list_tools(call):
        pages.append(number := int(call.params.get("cursor", 0)))
        tools = [{"name": f"tool{number}", "description": "x" * 2**22, "inputSchema": {"type": "object"}}]
        return {"tools": tools, **({"nextCursor": str(number + 1)} if number < 79 else {}), **call.caching}

    with Upstream() as upstream:
        upstream.methods["tools/list"] = list_tools
        servers = {
            "plain": upstream.spec,
            "pinned": upstream.spec | {"pinTools": True},
            "merged": {"type": "virtual", "members": {"plain": {}}},
        }
        async with Folder(deployment, servers=servers).client(slug) as client:
            reply = await client.request("tools/list")
    assert reply.error["data"]["reason"] == "reply_too_large"
    assert len(pages) == 8
