"""Every outbound WebSocket is opened here. The library is `websockets`, which uvicorn uses for the other side."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidProxy, WebSocketException
from websockets.proxy import get_proxy, parse_proxy
from websockets.uri import parse_uri

from .frames import MAX_FRAME
from .link import SocketClosed


class ClientSocket:
    """A `Socket` that we dialled."""

    def __init__(self, connection: ClientConnection) -> None:
        self._connection = connection

    async def send(self, data: bytes) -> None:
        try:
            await self._connection.send(data)
        except ConnectionClosed:
            raise SocketClosed("the connection was closed") from None

    async def receive(self) -> bytes | str:
        try:
            return await self._connection.recv()
        except ConnectionClosed:
            raise SocketClosed("the connection was closed") from None

    async def receive_bytes(self) -> bytes:
        """A text message counts as the end, for which this returns no bytes."""
        data = await self.receive()
        return data if isinstance(data, bytes) else b""


def proxy_for(url: str) -> str | None:
    """The proxy that the environment names. Its scheme may be left out, as HTTP clients allow."""
    if (proxy := get_proxy(parse_uri(url))) is None:
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    with suppress(InvalidProxy, ValueError):  # these would quote the proxy's password
        if parse_proxy(proxy).scheme in ("http", "https"):
            return proxy
    raise SocketClosed("HTTPS_PROXY must be http://HOST:PORT or https://HOST:PORT")


@asynccontextmanager
async def dial(
    url: str, token: str, *, direct: bool = False, timeout: float = 10, ping_interval: float | None = None
) -> AsyncIterator[ClientSocket]:
    """Unless `direct`, `HTTPS_PROXY` and `NO_PROXY` apply. `timeout` limits the handshake. Raises `SocketClosed`."""
    url = re.sub("^http", "ws", url)
    try:
        connection = await connect(
            url,
            additional_headers={"authorization": f"Bearer {token}"},
            user_agent_header="trunkline",
            proxy=None if direct else proxy_for(url),
            compression=None,
            max_size=MAX_FRAME,
            open_timeout=timeout,
            ping_interval=ping_interval,
            ping_timeout=ping_interval and ping_interval / 2,
            close_timeout=1,
        )
    except (OSError, EOFError, WebSocketException) as error:
        raise SocketClosed(str(error) or type(error).__name__) from None
    try:
        yield ClientSocket(connection)
    finally:
        await connection.close()
