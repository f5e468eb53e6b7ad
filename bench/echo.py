"""`python -m bench.echo PORT|stdio`: an MCP server with one tool, which costs as little as it can."""

import asyncio
import secrets
import sys
from typing import Any, cast

import httptools
import msgspec
import uvloop

_TOOL = {"name": "echo", "inputSchema": {"type": "object", "properties": {"text": {"type": "string"}}}}


def answer(message: dict[str, Any]) -> bytes:
    """Empty for a notification."""
    if "id" not in message:
        return b""
    outcome: dict[str, Any]
    match message.get("method"):
        case "tools/call":
            outcome = {"result": {"content": [{"type": "text", "text": message["params"]["arguments"]["text"]}]}}
        case "initialize":
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "echo", "version": "1"}}
            outcome = {"result": {"protocolVersion": message["params"]["protocolVersion"], **about}}
        case "tools/list":
            outcome = {"result": {"tools": [_TOOL]}}
        case "ping":
            outcome = {"result": {}}
        case _:
            outcome = {"error": {"code": -32601, "message": "Method not found"}}
    return msgspec.json.encode({"jsonrpc": "2.0", "id": message["id"], **outcome})


class Connection(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._parser = httptools.HttpRequestParser(self)
        self._chunks: list[bytes] = []

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_body(self, chunk: bytes) -> None:
        self._chunks.append(chunk)

    def on_message_complete(self) -> None:
        status, body, headers = b"405 Method Not Allowed", b"", b""
        if self._parser.get_method() == b"POST":
            message = msgspec.json.decode(b"".join(self._chunks))
            body = answer(message)
            status, headers = (b"200 OK", b"content-type: application/json\r\n") if body else (b"202 Accepted", b"")
            if message.get("method") == "initialize":
                headers += b"mcp-session-id: %s\r\n" % secrets.token_hex(16).encode()
        self._chunks.clear()
        self._transport.write(b"HTTP/1.1 %s\r\n%scontent-length: %d\r\n\r\n%s" % (status, headers, len(body), body))


async def serve(port: int) -> None:
    server = await asyncio.get_running_loop().create_server(Connection, "127.0.0.1", port, backlog=4096)
    await server.serve_forever()


def serve_stdio() -> None:
    for line in sys.stdin.buffer:
        if reply := answer(msgspec.json.decode(line)):
            sys.stdout.buffer.write(reply + b"\n")
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    if sys.argv[1] == "stdio":
        serve_stdio()
    else:
        uvloop.run(serve(int(sys.argv[1])))
