"""Finding the era of a stdio server, scripted and real."""

import sys

import pytest

from testbed.cache import virtualenv
from tests.support.mcp_client import LEGACY, MODERN

from .front import received, value

SDK_SERVER = """
try:
    from mcp.server.mcpserver import MCPServer as Server
except ImportError:
    from mcp.server.fastmcp import FastMCP as Server
server = Server("adder")
@server.tool()
def add(a: int, b: int) -> int:
    return a + b
server.run()
"""


@pytest.mark.parametrize(
    ("quirk", "processes"), [("refuse", 1), ("die", 2), ("refuse-and-die", 2), ("ignore", 2), ("ignore-all", 2)]
)
async def test_a_legacy_server_is_probed_once_whatever_it_makes_of_that(scripted, quirk, processes):
    server = await scripted("--eras", "legacy", "--probe", quirk, start=5)
    async with server.client(MODERN) as ann, server.client(MODERN, "bob") as bob:
        calls = await received(ann, "tools/call")
        assert (len(calls), len(server.children)) == (1, processes)
        assert await received(bob, "server/discover") == []
        assert len(server.children) == processes + 1


async def test_a_slow_start_is_not_taken_for_silence(scripted):
    server = await scripted("--start", "slow")
    async with server.client(MODERN) as client:
        assert await received(client, "initialize") == []
    assert len(server.children) == 1


async def test_a_server_that_locks_to_an_era_serves_both_natively(scripted):
    server = await scripted()
    async with server.client(MODERN) as modern, server.client(LEGACY) as legacy:
        assert await received(modern, "initialize") == []
        assert await received(legacy, "server/discover") == []


@pytest.mark.parametrize("eras", ["legacy", "modern", "legacy,modern"])
async def test_initialize_is_no_method_of_the_modern_era(scripted, eras):
    server = await scripted("--eras", eras)
    async with server.client(MODERN) as client:
        refused = await client.request("initialize")
        assert (refused.status, refused.error["code"]) == (404, -32601)
        assert await value(client, "echo", {"text": "on"}) == "on"


async def test_a_refusal_of_initialize_is_remembered(scripted):
    server = await scripted("--eras", "modern")
    async with server.client() as first, server.client() as second:
        assert await value(first, "pid") != await value(second, "pid")
    assert (len(server.children), list(server.endings.values())) == (3, ["probed"])


@pytest.mark.parametrize("requirements", [("mcp==1.9.0", "pydantic<2.12"), ("mcp==1.30.0",), ()], ids=str)
@pytest.mark.needs_server
async def test_servers_on_each_generation_of_the_sdk_serve_both_eras(host, requirements):
    python = virtualenv(requirements[0].replace("==", "-"), *requirements) if requirements else sys.executable
    server = await host([str(python), "-c", SDK_SERVER])
    for era in (MODERN, LEGACY):
        async with server.client(era) as client:
            assert [tool["name"] for tool in (await client.request("tools/list")).result["tools"]] == ["add"]
            assert (await client.call("add", {"a": 2, "b": 3})).text == "5"
