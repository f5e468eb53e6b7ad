"""What a handler of the mock upstream is given, and the tools that the mock starts with."""

import asyncio
import itertools
import json

from aiohttp import web

from .mcp_client import MODERN

QUESTION = {
    "message": "Which colour?",
    "requestedSchema": {"type": "object", "properties": {"colour": {"type": "string"}}},
}
_question_ids = itertools.count(1)


class EventStream:
    def __init__(self, request):
        self._request = request
        self.response = web.StreamResponse(headers={"content-type": "text/event-stream"})

    async def open(self):
        await self.response.prepare(self._request)
        return self

    async def send(self, message):
        await self.response.write(f"data: {json.dumps(message)}\n\n".encode())


class Call:
    """One JSON-RPC message. Its reply is JSON unless something was sent before it."""

    def __init__(self, upstream, request, seen):
        self.upstream = upstream
        self.request = request
        self.seen = seen
        self.headers = seen.headers
        self.session = seen.headers.get("mcp-session-id")
        self.modern = seen.headers.get("mcp-protocol-version", "") >= MODERN
        self.id = seen.message.get("id")
        self.method = seen.message.get("method")
        self.params = seen.message.get("params", {})
        self.name = self.params.get("name")
        self.arguments = self.params.get("arguments", {})
        self.meta = self.params.get("_meta", {})
        self.caching = {"ttlMs": 0, "cacheScope": "private"} if self.modern else {}
        self.response_headers = {}
        self.task = asyncio.current_task()
        self.stream = None
        self.cancelled = False

    async def send(self, message):
        self.stream = self.stream or await EventStream(self.request).open()
        await self.stream.send({"jsonrpc": "2.0", **message})

    async def notify(self, method, params):
        await self.send({"method": method, "params": params})

    async def progress(self, done, **fields):
        """Sent only if the request has a progress token."""
        if (token := self.meta.get("progressToken")) is not None:
            await self.notify("notifications/progress", {"progressToken": token, "progress": done, **fields})

    async def ask(self, method, params):
        """Send a request to a legacy client, and return its whole answer."""
        question_id = f"question-{next(_question_ids)}"
        answer = self.upstream.questions[self.session, question_id] = asyncio.get_running_loop().create_future()
        await self.send({"id": question_id, "method": method, "params": params})
        return await answer

    async def finish(self, result):
        if isinstance(result, web.StreamResponse):
            return result
        if isinstance(result, str):
            result = {"content": [{"type": "text", "text": result}]}
        message = {"id": self.id, "result": ({"resultType": "complete"} if self.modern else {}) | result}
        if self.stream is None:
            return web.json_response({"jsonrpc": "2.0", **message}, headers=self.response_headers)
        await self.send(message)
        return self.stream.response


async def echo(call):
    """Returns `text`."""
    return call.arguments.get("text", "")


async def slow(call):
    """Returns `text` after `seconds`."""
    await asyncio.sleep(call.arguments["seconds"])
    return await echo(call)


async def hold(call):
    """Reports progress 1, waits for `upstream.release(tag)`, reports progress 2 and returns the tag."""
    await call.progress(1)
    while call.arguments["tag"] not in call.upstream.released:
        await asyncio.sleep(0.02)
    await call.progress(2)
    return call.arguments["tag"]


async def hang(call):
    await asyncio.Future()


async def progress(call):
    """Reports `steps` steps, each with a message of `size` characters."""
    for step in range(1, call.arguments["steps"] + 1):
        await call.progress(step, message="x" * call.arguments.get("size", 0))
    return "done"


async def ask(call):
    """Asks for a colour, in the way of the call's era, and returns it."""
    if not call.modern:
        return (await call.ask("elicitation/create", QUESTION))["result"]["content"]["colour"]
    if call.params.get("requestState") == "asked":
        return call.params["inputResponses"]["colour"]["content"]["colour"]
    requests = {"colour": {"method": "elicitation/create", "params": QUESTION}}
    return {"resultType": "input_required", "inputRequests": requests, "requestState": "asked"}


async def big(call):
    """Returns `size` characters."""
    return "x" * call.arguments["size"]


async def fail(call):
    return {"content": [{"type": "text", "text": "it failed"}], "isError": True}


async def raw(call):
    """Answers with `body`, `type` and `status` as given; `$ID` in the body stands for the request's id."""
    body = call.arguments["body"].replace("$ID", json.dumps(call.id)).encode()
    content_type = call.arguments.get("type", "application/json")
    return web.Response(body=body, content_type=content_type, status=call.arguments.get("status", 200))


async def drop(call):
    """Cuts the connection, after a progress report if there is a token."""
    await call.progress(1)
    call.request.transport.close()
    await asyncio.Future()


TOOLS = {tool.__name__: tool for tool in (echo, slow, hold, hang, progress, ask, big, fail, raw, drop)}
