"""The MCP session of `trunkline call`. The gateway bridges eras, so a legacy session reaches every server."""

import asyncio
import json
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing, suppress
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, TypeVar

from trunkline_common.base.errors import Failure
from trunkline_common.protocol.endpoint import Request, Response, Stream
from trunkline_common.protocol.message import Message
from trunkline_common.protocol.revisions import SESSION_HEADER
from trunkline_common.protocol.sse import SseParser
from trunkline_runtime.client import ErrorResponse, Json, McpClient

from ..errors import CommandError
from ..output import printable
from .client import ApiClient, ApiError

if TYPE_CHECKING:
    import httpx

T = TypeVar("T")
_MAX_EVENT_BYTES = 2**30


def in_session(api: ApiClient, url: str, work: Callable[[McpClient], Awaitable[T]]) -> T:
    info = {"name": "trunkline", "version": version("trunkline")}
    client = McpClient(_GatewayEndpoint(api, url), info=info, on_notification=_print_notification)

    async def run() -> T:
        async with client.session():
            return await work(client)

    try:
        with closing(asyncio.new_event_loop()) as loop:  # `asyncio.run` would keep Ctrl+C from ending a blocking read
            return loop.run_until_complete(run())
    except ErrorResponse as response:
        raise CommandError(printable(_describe(response.error))) from None
    except Failure as failure:
        raise CommandError(f"{failure} (reason {failure.reason.name})") from None


class _GatewayEndpoint:
    """A server's URL, through the API client, which has the user's proxy and renews tokens. Its requests block."""

    def __init__(self, api: ApiClient, url: str) -> None:
        self._api, self._url = api, url

    async def handle(self, request: Request, stream: Stream) -> Response:
        headers = request.headers | {"accept": "application/json, text/event-stream"}
        headers |= {SESSION_HEADER: request.session} if request.session else {}
        if (message := request.message) is None:
            with suppress(CommandError):
                self._api.request(request.verb, self._url, headers=headers, timeout=10)
            return Response()
        headers["content-type"] = "application/json"
        if not message.is_request:
            return Response(self._api.request("POST", self._url, content=message.raw, headers=headers).status_code)
        try:
            return await self._exchange(stream, content=message.raw, headers=headers)
        except KeyboardInterrupt:
            cancellation = Message.build(method="notifications/cancelled", params={"requestId": message.key})
            with suppress(CommandError):
                self._api.request("POST", self._url, content=cancellation.raw, headers=headers)
            raise

    async def _exchange(self, stream: Stream, **options: Any) -> Response:
        """It has no timeout, since the gateway ends every call."""
        with self._api.stream("POST", self._url, check=False, timeout=None, **options) as response:
            stream.open(session := response.headers.get(SESSION_HEADER))
            for message in _messages(response):
                if message.is_response:
                    return Response(response.status_code, message, session)
                await stream.send(message)
        raise CommandError("the connection ended before the answer came; the call may have run")


def _messages(response: "httpx.Response") -> Iterator[Message]:
    if response.headers.get("content-type", "").startswith("text/event-stream"):
        parser = SseParser(_MAX_EVENT_BYTES)
        for chunk in response.iter_bytes():
            yield from (Message(event.data) for event in parser.feed(chunk))
    elif b'"jsonrpc"' in response.read():
        yield Message(response.content)
    else:
        raise ApiError(response)


async def _print_notification(method: str, params: Json) -> None:
    if method == "notifications/progress":
        done = "/".join(
            str(params[key]).removesuffix(".0") for key in ("progress", "total") if params.get(key) is not None
        )
        print(printable(f"[{done}] {params.get('message') or ''}".rstrip()), file=sys.stderr)
    elif method == "notifications/message":
        print(printable(f"{params.get('level')}: {params.get('data')}"), file=sys.stderr)


def _describe(error: Json) -> str:
    data = dict(error["data"]) if isinstance(error.get("data"), dict) else {}
    facts = [f"{key} {data.pop(key)}" for key in ("reason", "outcome", "traceId") if key in data]
    cause = ", ".join(facts) or f"code {error.get('code')}"
    text = f"{error.get('message')} ({cause})"
    return f"{text}\n{json.dumps(data, indent=2, ensure_ascii=False)}" if data else text
