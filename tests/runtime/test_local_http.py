"""An `mcp.json` entry with `transport: streamable-http`: one process that every session shares."""

import asyncio
import socket
import sys

import pytest

from testbed.ports import free_port
from testbed.wait import eventually
from tests.support.mcp_client import MODERN
from trunkline_runtime.bridge.session_info import SessionInfo

pytestmark = pytest.mark.needs_server
SERVER = """
import os, sys
from mcp.server.mcpserver import MCPServer
server = MCPServer("local")
@server.tool()
def pid() -> int:
    return os.getpid()
@server.tool()
def crash() -> int:
    os._exit(3)
server.run("streamable-http", port=int(sys.argv[1]))
"""


async def test_sessions_share_the_process_and_end_with_it(host):
    port = free_port()
    server = await host([sys.executable, "-c", SERVER, str(port)], url=f"http://127.0.0.1:{port}/mcp")
    async with server.client() as legacy, server.client(MODERN, "bob") as modern:
        assert (await legacy.call("pid")).text == (await modern.call("pid")).text == str(server.children[0].pid)
        assert server.endpoint.has_session(legacy.session)
        crashed = await modern.call("crash")
        assert (crashed.reason, crashed.outcome) == ("server_exited", "unknown")
        assert (await modern.call("pid")).text == str(server.children[1].pid)
        assert (await legacy.call("pid")).reason == "session_not_found"


async def test_the_next_configuration_waits_for_the_port_of_the_one_before(host):
    port = free_port()
    command, url = [sys.executable, "-I", "-m", "http.server", "-b", "127.0.0.1", str(port)], f"http://127.0.0.1:{port}"
    old, new = await host(command, url=url), await host(command, url=url)
    for server in (old, new):
        async with server.client(MODERN) as client:
            assert (await client.call("pid")).error["data"]["status"] == 501
        server.endpoint.retire()
    assert (list(old.endings.values()), len(new.children)) == (["retired"], 1)


async def test_a_port_that_is_taken_gets_no_request(host):
    with socket.create_server(("127.0.0.1", 0)) as stranger:
        server = await host([sys.executable, "-c", "pass"], url=f"http://127.0.0.1:{stranger.getsockname()[1]}/mcp")
        async with server.client(MODERN) as client:
            assert (await client.call("pid")).reason == "port_taken"
        assert stranger.accept()[0].recv(1) == b""
    assert not server.children


async def test_a_process_that_exits_before_it_listens(host):
    server = await host([sys.executable, "-c", "pass"], url=f"http://127.0.0.1:{free_port()}/mcp")
    async with server.client(MODERN) as client:
        reply = await client.call("pid")
    assert (reply.reason, reply.outcome) == ("server_exited", "not_started")


async def test_of_two_that_start_on_one_port_at_once_neither_gets_the_others_calls(host):
    port = free_port()
    url = f"http://127.0.0.1:{port}/mcp"
    quick = await host([sys.executable, "-c", SERVER, str(port)], url=url)
    slow = await host([sys.executable, "-c", "import time; time.sleep(600)"], url=url)
    async with quick.client(MODERN) as one, slow.client(MODERN) as other:
        first = asyncio.create_task(one.call("pid"))
        await eventually(lambda: quick.children)
        assert (await other.call("pid")).reason == "port_taken"
        assert (await first).text == str(quick.children[0].pid)


async def test_a_bridged_session_of_a_modern_server_is_known_until_the_server_retires(host):
    server = await host([sys.executable, "-c", "pass"], url=f"http://127.0.0.1:{free_port()}/mcp")
    session = SessionInfo.issue({}, {}).session
    assert server.endpoint.has_session(session)
    server.endpoint.retire()
    assert not server.endpoint.has_session(session)
