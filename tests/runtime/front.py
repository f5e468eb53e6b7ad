"""An endpoint on a local HTTP port, with none of the gateway in between, so that real clients can drive it."""

import asyncio
import json
import os
import sys
from pathlib import Path

from aiohttp import web

from testbed.ports import free_port
from tests.support.mcp_client import LEGACY, McpClient
from trunkline_common.base.errors import Failure
from trunkline_common.protocol import sse
from trunkline_common.protocol.endpoint import Request
from trunkline_common.protocol.message import Message
from trunkline_runtime.hosted import HostedEndpoint
from trunkline_runtime.process.child import ChildLauncher
from trunkline_runtime.process.launcher import ProcessLimits

SCRIPTED = [sys.executable, "-I", "-S", str(Path(__file__).with_name("scripted_server.py"))]


class _Events:
    def __init__(self, request):
        self.response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        self.opening = None
        self._request = request

    def open(self, session=None):
        if self.opening is None:
            self.response.headers.update({"mcp-session-id": session} if session else {})
            self.opening = asyncio.ensure_future(self.response.prepare(self._request))

    async def send(self, message):
        self.open()
        await self.opening
        await self.response.write(sse.encode(message.raw))


class Front:
    """A request's bearer token is its owner. Hanging up cancels it."""

    def __init__(self, endpoint):
        self.endpoint = endpoint
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}/mcp"

    async def start(self):
        app = web.Application(client_max_size=2**26)
        app.router.add_route("*", "/mcp", self._handle)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port).start()
        return self

    async def close(self):
        await self._runner.cleanup()
        await self.endpoint.close()

    def client(self, version=LEGACY, owner="ann", **options):
        return McpClient(self.url, owner, version, **options)

    async def _handle(self, http):
        headers = {name.lower(): value.strip() for name, value in http.headers.items()}
        message = Message(await http.read()) if http.method == "POST" else None
        passed = {name: value for name, value in headers.items() if name.startswith(("mcp-", "trace"))}
        session = passed.pop("mcp-session-id", None)
        request, events = (
            Request(http.method, message, headers.get("authorization", ""), passed, session),
            _Events(http),
        )
        try:
            response = await self.endpoint.handle(request, events)
            status, reply, session = response.status, response.message, response.session
        except Failure as failure:
            status, reply, session = failure.reason.status, Message(failure.to_json(message and message.id, "")), None
        if events.opening:
            await (events.send(reply) if reply else events.opening)
            return events.response
        body = {"body": reply.raw, "content_type": "application/json"} if reply else {}
        return web.Response(status=status, headers={"mcp-session-id": session} if session else {}, **body)


class Hosted(Front):
    """A command behind a `HostedEndpoint`. It is its own launcher, and records what becomes of each process."""

    def __init__(self, command, env=None, url=None, cap=None, **limits):
        self.log, self.children, self.claims, self.endings = [], [], {}, {}
        self._launcher = ChildLauncher(command, os.environ | (env or {}), self.log.append)
        self._cap = cap
        super().__init__(HostedEndpoint(self, ProcessLimits(**limits), url))

    async def launch(self, claim):
        if self._cap:
            self._cap(len(self.children) - len(self.endings))
        child = await self._launcher.launch(claim)
        stop = child.stop

        async def record_stop(ending):
            await stop(ending)
            assert child.pid not in self.endings
            self.endings[child.pid] = ending

        child.stop, child.claim = record_stop, lambda claim: self.claims.update({child.pid: claim})
        child.claim(claim)
        self.children.append(child)
        return child


async def value(client, tool, arguments=None, **options):
    """What a tool of the scripted server returned."""
    return json.loads((await client.call(tool, arguments, **options)).text)


async def received(client, method):
    """The messages of this method that the client's process has been sent."""
    return [message for message in await value(client, "seen") if message.get("method") == method]
