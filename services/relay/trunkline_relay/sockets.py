"""An ASGI WebSocket, as a link uses it."""

import asyncio
from contextlib import suppress

from starlette.types import Receive, Send

from trunkline_runtime.tunnel.link import SocketClosed


class ServerSocket:
    """A `Socket` that we accepted."""

    __slots__ = ("_receive", "_send")

    def __init__(self, receive: Receive, send: Send) -> None:
        self._receive, self._send = receive, send

    async def accept(self) -> None:
        await self._receive()
        await self._send({"type": "websocket.accept"})

    async def send(self, data: bytes | str) -> None:
        try:
            await self._send({"type": "websocket.send", "text" if isinstance(data, str) else "bytes": data})
        except (OSError, RuntimeError):  # uvicorn raises the second once it has itself closed the connection
            raise SocketClosed("the connection was closed") from None

    async def receive(self) -> bytes | str:
        message = await self._receive()
        if message["type"] != "websocket.receive":
            raise SocketClosed("the connection was closed")
        data: bytes | str = message.get("bytes") or message.get("text") or b""
        return data

    async def close(self, final_message: bytes | str | None = None) -> None:
        """It does not wait long for a peer that has stopped reading."""
        with suppress(SocketClosed, OSError, RuntimeError):
            async with asyncio.timeout(1):
                if final_message:
                    await self.send(final_message)
                await self._send({"type": "websocket.close"})
