"""An MCP server of both eras, whose one tool counts each of its executions."""

import asyncio
import json
import secrets
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from aiohttp import web

from testbed.ports import free_port

_PAGE = "x" * 65536


class Ledger:
    def __init__(self) -> None:
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}/mcp"
        self.runs: Counter[str] = Counter()

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        app = web.Application()
        app.router.add_post("/mcp", self._handle)
        runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", self.port, backlog=4096).start()
        try:
            yield
        finally:
            await runner.cleanup()

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        message = await request.json()
        if "id" not in message:
            return web.Response(status=202)
        params = message["params"]
        if message["method"] == "initialize":
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "ledger", "version": "1"}}
            greeting = _result(message, {"protocolVersion": params["protocolVersion"], **about})
            return web.json_response(greeting, headers={"mcp-session-id": secrets.token_hex(8)})
        arguments = params["arguments"]
        self.runs[arguments["tag"]] += 1
        await asyncio.sleep(arguments.get("seconds", 0))
        reply = _result(message, {"resultType": "complete", "content": [{"type": "text", "text": arguments["tag"]}]})
        if not arguments.get("pages"):
            return web.json_response(reply)
        stream = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await stream.prepare(request)
        for page in range(arguments["pages"]):
            progress = {"progressToken": 1, "progress": page, "message": _PAGE}
            await stream.write(_event({"jsonrpc": "2.0", "method": "notifications/progress", "params": progress}))
        await stream.write(_event(reply))
        return stream


def _result(request: dict[str, Any], result: dict[str, Any]) -> dict[str, Any]:
    return {"jsonrpc": "2.0", "id": request["id"], "result": result}


def _event(message: dict[str, Any]) -> bytes:
    return f"data: {json.dumps(message)}\n\n".encode()
