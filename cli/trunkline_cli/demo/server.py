"""A small MCP server for both eras. It is written on Starlette alone, because the `mcp` package is slow to load."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable
from datetime import UTC, datetime
from typing import Any, NamedTuple

from pydantic import BaseModel, Field, ValidationError
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from trunkline_common.protocol import revisions, sse

Json = dict[str, Any]
PATH = "/trunkline-demo/mcp"
"""No other server has this path, so a stored URL tells whether it is still the demo's."""
_INFO = {"name": "trunkline-demo", "version": "1"}
_CAPABILITIES: Json = {"tools": {}}
_CACHING = {"ttlMs": 60_000, "cacheScope": "public"}


class Echo(BaseModel):
    text: str


class Add(BaseModel):
    a: float
    b: float


class Now(BaseModel):
    pass


class Countdown(BaseModel):
    seconds: int = Field(3, ge=1, le=60)


class _DemoTool(NamedTuple):
    description: str
    arguments: type[BaseModel]
    run: Callable[[Any], str]


TOOLS = {
    "echo": _DemoTool("Repeat a text.", Echo, lambda given: given.text),
    "add": _DemoTool("Add two numbers.", Add, lambda given: f"{given.a + given.b:.15g}"),
    "now": _DemoTool("Tell the time in UTC.", Now, lambda _: datetime.now(UTC).isoformat(timespec="seconds")),
    "countdown": _DemoTool("Wait some seconds and report progress.", Countdown, lambda _: "Lift-off."),
}


class _Responder:
    def __init__(self, message: Json, modern: bool) -> None:
        self._id = message["id"]
        self._params: Json = message["params"] if isinstance(message.get("params"), dict) else {}
        self._modern = modern

    def answer(self, method: str) -> Response:
        match method, self._modern:
            case "initialize", _:
                asked = self._params.get("protocolVersion")
                version = asked if asked in revisions.LEGACY else revisions.LEGACY[-1]
                result = {"protocolVersion": version, "capabilities": _CAPABILITIES, "serverInfo": _INFO}
            case "server/discover", True:
                result = {"supportedVersions": revisions.MODERN, "capabilities": _CAPABILITIES, **_CACHING}
            case "ping", False:
                result = {}
            case "tools/list", _:
                tools = [
                    {"name": name, "description": tool.description, "inputSchema": tool.arguments.model_json_schema()}
                    for name, tool in TOOLS.items()
                ]
                result = {"tools": tools, **(_CACHING if self._modern else {})}
            case "tools/call", _:
                return self._call()
            case _:
                return self._error(-32601, f"There is no method {method}.", 404)
        return JSONResponse(self._reply(result))

    def _call(self) -> Response:
        tool = TOOLS.get(str(self._params.get("name")))
        if tool is None:
            return self._error(-32602, f"The tools are {', '.join(TOOLS)}.", 400)
        try:
            given = tool.arguments.model_validate(self._params.get("arguments") or {})
        except ValidationError as error:
            faults = "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
            return JSONResponse(self._text(faults, failed=True))
        reply = self._text(tool.run(given))
        if isinstance(given, Countdown):
            return StreamingResponse(self._count(given.seconds, reply), media_type="text/event-stream")
        return JSONResponse(reply)

    async def _count(self, seconds: int, reply: Json) -> AsyncIterator[bytes]:
        token = (self._params.get("_meta") or {}).get("progressToken")
        for done in range(seconds):
            if token is not None:
                params = {"progressToken": token, "progress": done, "total": seconds, "message": f"{seconds - done}..."}
                progress = {"jsonrpc": "2.0", "method": "notifications/progress", "params": params}
                yield sse.encode(json.dumps(progress).encode())
            await asyncio.sleep(1)
        yield sse.encode(json.dumps(reply).encode())

    def _text(self, text: str, failed: bool = False) -> Json:
        return self._reply({"content": [{"type": "text", "text": text}], "isError": failed})

    def _reply(self, result: Json) -> Json:
        if self._modern:
            result |= {"resultType": "complete", "_meta": {revisions.META + "serverInfo": _INFO}}
        return {"jsonrpc": "2.0", "id": self._id, "result": result}

    def _error(self, code: int, text: str, modern_status: int) -> Response:
        reply = {"jsonrpc": "2.0", "id": self._id, "error": {"code": code, "message": text}}
        return JSONResponse(reply, modern_status if self._modern else 200)


async def _serve(request: Request) -> Response:
    try:
        message = await request.json()
    except ValueError:
        message = None
    if not isinstance(message, dict):
        return JSONResponse({"jsonrpc": "2.0", "id": None, "error": {"code": -32600, "message": "Not a request."}}, 400)
    if "id" not in message or "method" not in message:
        return Response(status_code=202)
    modern = revisions.is_modern(request.headers.get(revisions.VERSION_HEADER)) and message["method"] != "initialize"
    return _Responder(message, modern).answer(message["method"])


app = Starlette(routes=[Route(PATH, _serve, methods=["POST"])])
