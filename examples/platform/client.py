"""Calls each tool with the official client. It reads TRUNKLINE_URL and FINANCE_SECRET."""

import asyncio
import json
import os

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

TENANT = os.environ["TRUNKLINE_URL"]
SERVER = f"{TENANT}/agenthub_/mcp/7b1f0c52-3a94-4d6e-8f21-5c0e9a4d7b36/expenses"
LUNCH, LAPTOP = {"category": "meal", "amount": 24}, {"category": "equipment", "amount": 2100}
CALLS = {
    "review_claim": LAPTOP,
    "close_month": {"claims": [LUNCH, LAPTOP], "seconds_each": 0.2},
    "enter_payment": {"payee": "e1", "amount": 24},
    "find_approver": {"employee": "e1"},
    "get_employee": {"id": "e1"},
}


async def main():
    async with httpx2.AsyncClient(timeout=120) as http:
        login = {"client_id": "acme.finance", "client_secret": os.environ["FINANCE_SECRET"], "scope": "OR.Default"}
        token_url = httpx2.URL(TENANT).join("/identity_/connect/token")
        granted = await http.post(token_url, data={"grant_type": "client_credentials", **login})
        http.headers["Authorization"] = f"Bearer {granted.raise_for_status().json()['access_token']}"
        async with Client(streamable_http_client(SERVER, http_client=http)) as client:
            for tool, arguments in CALLS.items():
                result = await client.call_tool(tool, arguments)
                print(tool, result.content[0].text if result.is_error else json.dumps(result.structured_content))


asyncio.run(main())
