"""Trunkline's own MCP client, over an endpoint that records what it is sent."""

import json

import pytest

from trunkline_common.protocol.endpoint import Response
from trunkline_common.protocol.message import Message
from trunkline_common.protocol.rawjson import MAX_VALUES
from trunkline_runtime.client import ErrorResponse, McpClient


class Scripted:
    """Answers requests with `replies` in turn. A reply's `first` are messages that it sends beforehand."""

    def __init__(self, *replies):
        self.replies, self.requests = list(replies), []

    async def handle(self, request, stream):
        self.requests.append(request)
        if not (request.message and request.message.is_request):
            return Response(202)
        reply = dict(self.replies.pop(0))
        for fields in reply.pop("first", ()):
            await stream.send(Message.build(**fields))
        session = "s1" if request.message.method == "initialize" else None
        return Response(200, Message.build(id=request.message.key, **reply), session)


INITIALIZED = {"result": {"protocolVersion": "2025-06-18"}}
REFUSAL = {"code": -32602, "message": "No."}


async def test_a_session_uses_the_servers_version_and_is_closed_after_an_error():
    server = Scripted(INITIALIZED, {"error": REFUSAL})
    client = McpClient(server)
    with pytest.raises(ErrorResponse) as raised:
        async with client.session():
            await client.call_tool({"name": "add", "arguments": {}})
    assert raised.value.error == REFUSAL
    sent = [each.message.method if each.message else each.verb for each in server.requests]
    assert sent == ["initialize", "notifications/initialized", "tools/call", "DELETE"]
    assert {(each.session, each.version) for each in server.requests[1:]} == {("s1", "2025-06-18")}


async def test_it_reports_notifications_answers_pings_and_declines_questions():
    async def note(method, params):
        notes.append((method, params))

    first = [{"method": "said", "params": {"a": 1}}, {"id": "p", "method": "ping"}, {"id": "q", "method": "roots/list"}]
    notes, server = [], Scripted(INITIALIZED, {"result": {"done": True}, "first": first})
    client = McpClient(server, on_notification=note)
    async with client.session():
        assert await client.request("anything", {}) == {"done": True}
    pong, declined = (json.loads(each.message.raw) for each in server.requests[3:5])
    assert notes == [("said", {"a": 1})]
    assert (pong["id"], pong["result"], declined["id"], declined["error"]["code"]) == ("p", {}, "q", -32601)


async def test_a_modern_call_has_its_envelope_and_routing_headers():
    server = Scripted({"result": {}})
    schema = {"properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}
    await McpClient(server).call_tool({"name": "é", "arguments": {"region": "eu"}, "_meta": {"mine": 1}}, schema)
    [request] = server.requests
    assert request.headers == {
        "mcp-protocol-version": "2026-07-28",
        "mcp-method": "tools/call",
        "mcp-name": "=?base64?w6k=?=",
        "mcp-param-region": "eu",
    }
    assert {"mine", "io.modelcontextprotocol/protocolVersion"} <= set(request.message.meta)


async def test_tools_come_from_every_page_and_may_be_optional():
    pages = [{"tools": [{"name": "a"}], "nextCursor": "2"}, {"tools": [{"name": "b"}]}, {}]
    client = McpClient(Scripted(*({"result": page} for page in pages)))
    assert [tool["name"] async for tool in client.tools()] == ["a", "b"]
    assert [tool async for tool in client.tools(required=False)] == []


async def test_a_result_may_have_any_number_of_values():
    result = {"numbers": [0] * (MAX_VALUES + 1)}
    assert await McpClient(Scripted({"result": result})).request("anything", {}) == result
