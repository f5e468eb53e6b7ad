"""A client of Streamable HTTP that hides nothing: statuses, headers, bytes and SSE events are all in view."""

import itertools
import json
from dataclasses import dataclass, field

import aiohttp

LEGACY = "2025-11-25"
MODERN = "2026-07-28"
ERAS = (LEGACY, MODERN)
META = "io.modelcontextprotocol/"
CLIENT_INFO = {"name": "raw-test-client", "version": "1"}


@dataclass
class Event:
    """One block of an SSE stream. `data` is None if it had no such field."""

    id: str | None = None
    data: str | None = None
    retry: int | None = None
    comments: list[str] = field(default_factory=list)

    @property
    def message(self):
        return json.loads(self.data) if self.data else None


class Reply:
    """An HTTP response, JSON or SSE, that is read only as far as one asks."""

    def __init__(self, response):
        self._response = response
        self._buffer = bytearray()
        self.status = response.status
        self.headers = response.headers
        sent = response.request_info
        self.is_to_legacy_post = sent.method == "POST" and sent.headers.get("mcp-protocol-version", LEGACY) < MODERN
        self.is_stream = response.content_type == "text/event-stream"
        self.events = []
        self.messages = []
        self.body = b""

    async def _line(self):
        searched = 0
        while (end := self._buffer.find(b"\n", searched)) < 0:
            searched = len(self._buffer)
            if not (chunk := await self._response.content.readany()):
                return None
            self._buffer += chunk
            self.body += chunk if len(self.body) < 2**20 else b""
        line = self._buffer[:end].decode().removesuffix("\r")
        del self._buffer[: end + 1]
        return line

    async def next_event(self):
        """None once the stream has ended."""
        event = Event()
        while (line := await self._line()) is not None:
            name, _, value = line.partition(":")
            value = value.removeprefix(" ")
            if not line and event != Event():
                self.events.append(event)
                if event.data:
                    self.messages.append(event.message)
                return event
            if name == "data":
                event.data = value if event.data is None else f"{event.data}\n{value}"
            elif name == "id":
                event.id = value
            elif name == "retry":
                event.retry = int(value)
            elif line and not name:
                event.comments.append(value)
        return None

    async def next_message(self):
        """The stream's next JSON-RPC message, or None at its end."""
        assert self.is_stream, f"not a stream: {await self.read()}"
        while event := await self.next_event():
            if event.data:
                return self.messages[-1]
        return None

    async def read(self):
        """Read to the end. Of a stream, `body` keeps the first megabyte."""
        if self.is_stream:
            while await self.next_event():
                pass
        elif not self.body:
            self.body = await self._response.read()
            if self.body and self._response.content_type == "application/json":
                parsed = json.loads(self.body)
                self.messages = parsed if isinstance(parsed, list) else [parsed]
        return self

    def close(self):
        """Hang up."""
        self._response.close()

    @property
    def last_event_id(self):
        return next((event.id for event in reversed(self.events) if event.id), None)

    def _final(self, key):
        assert self.messages and key in self.messages[-1], f"no {key} in {self}"
        return self.messages[-1][key]

    @property
    def result(self):
        return self._final("result")

    @property
    def text(self):
        """The text of a tool result's first item."""
        return self.result["content"][0]["text"]

    @property
    def ok(self):
        """Whether there is a result. The status does not tell, since most errors have 200 in the legacy era."""
        return bool(self.messages) and "result" in self.messages[-1]

    @property
    def error(self):
        return self._final("error")

    @property
    def reason(self):
        return self.error["data"]["reason"]

    @property
    def outcome(self):
        return self.error["data"]["outcome"]

    def __repr__(self):
        return f"<{self.status} {self.headers.get('content-type')} {self.body[:1500]!r}>"


class McpClient:
    """`async with` does the handshake, if the revision has one and `handshake` is true.

    Each method takes `headers` (None drops one), `url` (another replica's) and `stream=True` (return once the
    response's headers are in). `url`, `token` and `session` may be changed at any time.
    """

    def __init__(self, url, token=None, version=LEGACY, *, capabilities=None, handshake=True, timeout=60):
        self.url = url
        self.token = token
        self.version = version
        self.modern = version >= MODERN
        self.capabilities = capabilities or {}
        self.session = None
        self._handshake = handshake and not self.modern
        self._timeout = timeout
        self._ids = itertools.count(1)

    async def __aenter__(self):
        self._http = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0), timeout=aiohttp.ClientTimeout(total=self._timeout)
        )
        try:
            if self._handshake:
                self.server = (await self.initialize()).result
        except BaseException:
            await self._http.close()
            raise
        return self

    async def __aexit__(self, *_):
        await self._http.close()

    async def send(self, method, body=None, *, headers=None, url=None, stream=False):
        defaults = {
            "accept": "application/json, text/event-stream",
            "content-type": "application/json" if body is not None else None,
            "authorization": self.token and f"Bearer {self.token}",
            "mcp-session-id": self.session,
            "mcp-protocol-version": self.version if self.version > "2025-03-26" else None,
        }
        merged = defaults | {name.lower(): value for name, value in (headers or {}).items()}
        sent = {name: value for name, value in merged.items() if value is not None}
        response = await self._http.request(
            method, url or self.url, data=body, headers=sent, skip_auto_headers=["content-type"], allow_redirects=False
        )
        return Reply(response) if stream else await Reply(response).read()

    async def post(self, message, *, headers=None, **options):
        """POST bytes as they are, or a message with the headers that mirror it."""
        mirrored = {}
        if self.modern and isinstance(message, dict):
            params = message.get("params", {})
            mirrored = {"mcp-method": message.get("method"), "mcp-name": params.get("name") or params.get("uri")}
        body = message if isinstance(message, bytes) else json.dumps(message).encode()
        return await self.send("POST", body, headers=mirrored | (headers or {}), **options)

    def message(self, method, params=None, *, id=None, meta=None):
        if self.modern:
            required = {"protocolVersion": self.version, "clientCapabilities": self.capabilities}
            meta = {META + key: value for key, value in (required | {"clientInfo": CLIENT_INFO}).items()} | (meta or {})
        params = (params or {}) | ({"_meta": meta} if meta else {})
        return {"jsonrpc": "2.0", "id": next(self._ids) if id is None else id, "method": method, "params": params}

    async def request(self, method, params=None, *, id=None, meta=None, **options):
        return await self.post(self.message(method, params, id=id, meta=meta), **options)

    async def call(self, tool, arguments=None, *, params=None, **options):
        return await self.request(
            "tools/call", {"name": tool, "arguments": arguments or {}, **(params or {})}, **options
        )

    async def notify(self, method, params=None, **options):
        return await self.post({"jsonrpc": "2.0", "method": method, "params": params or {}}, **options)

    async def answer(self, question, result, **options):
        """Answer a request that the server sent."""
        return await self.post({"jsonrpc": "2.0", "id": question["id"], "result": result}, **options)

    async def initialize(self, **options):
        self.session = None
        params = {"protocolVersion": self.version, "capabilities": self.capabilities, "clientInfo": CLIENT_INFO}
        reply = await self.request("initialize", params, headers={"mcp-protocol-version": None}, **options)
        if reply.ok:
            self.session = reply.headers.get("mcp-session-id")
            accepted = await self.notify("notifications/initialized", **options)
            assert accepted.status == 202, accepted
        return reply

    async def get(self, last_event_id=None, *, headers=None, **options):
        """Open the session's GET stream, or resume a stream."""
        headers = {"accept": "text/event-stream", "last-event-id": last_event_id} | (headers or {})
        return await self.send("GET", headers=headers, stream=True, **options)

    async def delete(self, **options):
        return await self.send("DELETE", **options)
