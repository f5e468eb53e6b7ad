"""Just enough of an MCP client for `trunkline call`. The gateway bridges eras, so one era reaches every server."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.metadata import version
from itertools import count
from typing import TYPE_CHECKING, Any, Self

from trunkline_common.base.errors import Failure
from trunkline_common.protocol import rawjson, revisions
from trunkline_common.protocol.paging import Pager
from trunkline_common.protocol.sse import SseParser

from .client import Api, ApiError
from .main import CommandError
from .output import printable

if TYPE_CHECKING:
    import httpx

Json = dict[str, Any]
_MAX_EVENT = 2**30


class McpSession:
    def __init__(self, api: Api, url: str, on_notification: Callable[[str, Json], None]) -> None:
        self._api = api
        self._url = url
        self._on_notification = on_notification
        self._ids = count(1)
        self._headers = {"accept": "application/json, text/event-stream"}

    def __enter__(self) -> Self:
        client = {"name": "trunkline", "version": version("trunkline")}
        params = {"protocolVersion": revisions.LEGACY[-1], "capabilities": {}, "clientInfo": client}
        self._headers[revisions.VERSION_HEADER] = self.request("initialize", params)["protocolVersion"]
        self._send(method="notifications/initialized")
        return self

    def __exit__(self, *_: object) -> None:
        if revisions.SESSION_HEADER in self._headers:  # a session may hold a job
            with suppress(CommandError):
                self._api.request("DELETE", self._url, headers=self._headers, timeout=10)

    def tools(self) -> list[Json]:
        tools: dict[str, Json] = {}
        try:
            for params in (pager := Pager()):
                entries = pager.read(self.request("tools/list", params))
                tools |= {tool["name"]: tool for tool in map(rawjson.value, entries)}
        except Failure as failure:
            raise CommandError(f"{failure} (reason {failure.reason.name})") from None
        return list(tools.values())

    def request(self, method: str, params: Json) -> Json:
        request_id = next(self._ids)
        try:
            reply = self._exchange({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params})
        except KeyboardInterrupt:
            with suppress(CommandError):
                self._send(method="notifications/cancelled", params={"requestId": request_id})
            raise
        if "error" in reply:
            raise CommandError(printable(_describe(reply["error"])))
        result: Json = reply["result"]
        return result

    def _exchange(self, request: Json) -> Json:
        headers = self._headers | {"content-type": "application/json"}
        options = {"content": json.dumps(request), "headers": headers, "timeout": None}  # the gateway ends every call
        with self._api.stream("POST", self._url, check=False, **options) as response:
            if session := response.headers.get(revisions.SESSION_HEADER):
                self._headers[revisions.SESSION_HEADER] = session
            for message in _messages(response):
                if "method" not in message:
                    return message
                if "id" not in message:
                    self._on_notification(message["method"], message.get("params") or {})
                elif message["method"] == "ping":
                    self._send(id=message["id"], result={})
                else:
                    self._send(id=message["id"], error={"code": -32601, "message": "This client answers no questions."})
        raise CommandError("the connection ended before the answer came; the call may have run")

    def _send(self, **fields: Any) -> None:
        self._api.request("POST", self._url, json={"jsonrpc": "2.0", **fields}, headers=self._headers)


def _messages(response: "httpx.Response") -> Iterator[Json]:
    if response.headers.get("content-type", "").startswith("text/event-stream"):
        parser = SseParser(_MAX_EVENT)
        for chunk in response.iter_bytes():
            yield from (json.loads(event.data) for event in parser.feed(chunk))
    elif b'"jsonrpc"' in response.read():
        yield response.json()
    else:
        raise ApiError(response)


def _describe(error: Json) -> str:
    data = dict(error["data"]) if isinstance(error.get("data"), dict) else {}
    facts = {key: data.pop(key) for key in ("reason", "outcome", "traceId") if key in data} or {
        "code": error.get("code")
    }
    text = f"{error.get('message')} ({', '.join(f'{key} {value}' for key, value in facts.items())})"
    return f"{text}\n{json.dumps(data, indent=2, ensure_ascii=False)}" if data else text
