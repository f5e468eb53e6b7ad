"""Servers from npm and PyPI, on Kafka, with the official client."""

import asyncio
import json

import pytest
from mcp.types import ElicitResult

from testbed.cache import program
from tests.support.mcp_client import MODERN
from tests.support.official import official_client

from .hosting import Hosting

pytestmark = pytest.mark.slow
SERVERS = {
    "everything": ["npx", "-y", "@modelcontextprotocol/server-everything"],
    "files": ["npx", "-y", "@modelcontextprotocol/server-filesystem", "/tmp"],
    "time": ["uvx", "mcp-server-time"],
}
CALLS = {
    "everything": ("get-sum", {"a": 2, "b": 3}, "is 5"),
    "files": ("write_file", {"path": "/tmp/note", "content": "hi"}, "Successfully wrote to /tmp/note"),
    "time": ("convert_time", {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}, "T21:00"),
}


@pytest.fixture(scope="module")
def folder(cluster):
    program("npx", "install Node.js")
    servers = {slug: {"type": "command", "command": argv[0], "args": argv[1:]} for slug, argv in SERVERS.items()}
    with Hosting(cluster, servers=servers) as hosting:
        asyncio.run(install(hosting))
        yield hosting


async def install(folder):
    """On a busy machine that takes longer than the official client waits."""
    for slug in SERVERS:
        async with folder.client(slug, timeout=250) as client:
            await client.delete()


def connect(folder, slug, version, **options):
    return official_client(folder.url(slug), folder.token, mode=MODERN if version == MODERN else "legacy", **options)


@pytest.mark.parametrize("slug", SERVERS)
async def test_a_published_server_is_listed_and_called(folder, slug, version):
    tool, arguments, expected = CALLS[slug]
    async with connect(folder, slug, version) as client:
        assert client.protocol_version == version
        assert tool in [tool.name for tool in (await client.list_tools()).tools]
        assert expected in (await client.call_tool(tool, arguments)).content[0].text


async def test_a_client_completes_an_elicitation_from_server_everything(folder, version, tag):
    asked = []

    async def answer(_, params):
        asked.append(params.message)
        return ElicitResult(action="accept", content={"name": tag})

    async with connect(folder, "everything", version, elicitation_callback=answer) as client:
        assert client.protocol_version == version
        result = await client.call_tool("trigger-elicitation-request", {})
    assert (len(asked), result.is_error) == (1, False)
    assert tag in json.dumps([item.text for item in result.content])


async def test_each_job_of_server_memory_has_a_graph_of_its_own(folder):
    server = {"type": "command", "command": "npx", "args": ["-y", "@modelcontextprotocol/server-memory"]}
    folder.apply(servers={"memory": server | {"job": {"network": []}}})
    async with folder.client("memory", timeout=250) as one, folder.client("memory") as two:
        for client, name in ((one, "one"), (two, "two")):
            await client.call("create_entities", {"entities": [{"name": name, "entityType": "a", "observations": []}]})
        for client, name in ((one, "one"), (two, "two")):
            graph = json.loads((await client.call("read_graph")).text)
            assert [entity["name"] for entity in graph["entities"]] == [name]


@pytest.mark.parametrize("args", [["mcp-server-time@latest"], ["--from", "mcp-server-time", "mcp-server-time"]])
async def test_uvx_starts_from_its_install_with_no_network(folder, args):
    folder.apply(servers={"offline": {"type": "command", "command": "uvx", "args": args, "job": {"network": []}}})
    tool, arguments, expected = CALLS["time"]
    async with folder.client("offline", timeout=250) as client:
        assert expected in (await client.call(tool, arguments)).text
