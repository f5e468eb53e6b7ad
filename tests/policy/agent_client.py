"""`agent_client.py FRAMEWORK URL TOKEN` calls the tool that each input line names, and prints its outcome as JSON.

All calls share one session. It runs in the environment of `testbed/agent_frameworks.py`. No model is involved.
"""

import asyncio
import json
import sys
from contextlib import asynccontextmanager

from mcp import McpError

ARGUMENTS = {"text": "hello"}


@asynccontextmanager
async def plain_mcp(url, headers):
    import httpx
    from mcp import ClientSession
    from mcp.client.streamable_http import streamable_http_client

    async with (
        httpx.AsyncClient(headers=headers, timeout=60) as http,
        streamable_http_client(url, http_client=http) as (read, write, _),
        ClientSession(read, write) as session,
    ):
        await session.initialize()

        async def call(name):
            return (await session.call_tool(name, ARGUMENTS)).content[0].text

        yield call


@asynccontextmanager
async def openai_agents(url, headers):
    from agents import set_tracing_disabled
    from agents.mcp import MCPServerStreamableHttp

    set_tracing_disabled(True)
    params = {"url": url, "headers": headers, "timeout": 60}
    async with MCPServerStreamableHttp(params, client_session_timeout_seconds=60) as server:

        async def call(name):
            return (await server.call_tool(name, ARGUMENTS)).content[0].text

        yield call


@asynccontextmanager
async def langchain(url, headers):
    from langchain_mcp_adapters.client import MultiServerMCPClient
    from langchain_mcp_adapters.tools import convert_mcp_tool_to_langchain_tool
    from mcp.types import Tool

    client = MultiServerMCPClient({"server": {"transport": "streamable_http", "url": url, "headers": headers}})
    async with client.session("server") as session:

        async def call(name):  # a denied tool is not listed, so this stands for a list from before the rule
            tool = convert_mcp_tool_to_langchain_tool(session, Tool(name=name, inputSchema={"type": "object"}))
            return (await tool.ainvoke(ARGUMENTS))[0]["text"]

        yield call


async def main(framework, url, token):
    connect = {"mcp": plain_mcp, "openai-agents": openai_agents, "langchain": langchain}[framework]
    async with connect(url, {"authorization": f"Bearer {token}"}) as call:
        while name := (await asyncio.to_thread(sys.stdin.readline)).strip():
            try:
                print(json.dumps({"text": await call(name)}), flush=True)
            except McpError as error:
                print(json.dumps({"message": str(error), **error.error.data}), flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
