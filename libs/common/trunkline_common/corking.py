"""uvicorn's HTTP protocol, made cheaper for small requests: a response's head and body go out in one write."""

import asyncio
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

BODY_ARRIVED = "trunkline.body_arrived"
"""In a request's scope once reading its body cannot wait, and so needs no timer."""
_MOST_HELD = 16 * 1024


class _Corked:
    """Holds small writes back until the event loop's next turn."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._held = transport, b""
        self._soon = asyncio.get_running_loop().call_soon
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if len(self._held) + len(data) > _MOST_HELD:
            self._flush()
            self._transport.write(data)
        else:
            if not self._held:
                self._soon(self._flush)
            self._held += data

    def _flush(self) -> None:
        held, self._held = self._held, b""
        if held and not self.is_closing():
            self._transport.write(held)

    def uncorked(self) -> asyncio.Transport:
        self._flush()
        return self._transport

    def close(self) -> None:
        self.uncorked().close()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)


class CorkingProtocol(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.transport = cast(asyncio.Transport, _Corked(transport))

    def on_message_complete(self) -> None:
        cast(dict[str, Any], self.scope)[BODY_ARRIVED] = True
        super().on_message_complete()

    def handle_websocket_upgrade(self) -> None:
        self.transport = cast(_Corked, self.transport).uncorked()
        super().handle_websocket_upgrade()
