"""Calls each tool with the official client. It reads TRUNKLINE_URL and TOKEN."""

import asyncio
import json
import os

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

SERVER = f"{os.environ['TRUNKLINE_URL']}/agenthub_/mcp/7b1f0c52-3a94-4d6e-8f21-5c0e9a4d7b36/expenses"
LUNCH, LAPTOP = {"category": "meal", "amount": 24}, {"category": "equipment", "amount": 2100}
CALLS = {
    "review_claim": LAPTOP,
    "close_month": {"claims": [LUNCH, LAPTOP], "seconds_each": 0.2},
    "enter_payment": {"payee": "e1", "amount": 24},
    "find_approver": {"employee": "e1"},
    "get_employee": {"id": "e1"},
}


async def main():
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {os.environ['TOKEN']}"}, timeout=120) as http,
        Client(streamable_http_client(SERVER, http_client=http)) as client,
    ):
        for tool, arguments in CALLS.items():
            result = await client.call_tool(tool, arguments)
            print(tool, result.content[0].text if result.is_error else json.dumps(result.structured_content))


asyncio.run(main())
