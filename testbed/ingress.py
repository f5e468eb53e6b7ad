"""The public origin of a cluster: routes by path prefix alone, and takes a service's replicas in turn."""

import asyncio
import contextlib
import itertools
import re
from collections.abc import Callable, Sequence

from trunkline_common.service.host import PREFIXES

from .background import run_in_background
from .ports import free_port

_NO_REPLICA = b"HTTP/1.1 502 Bad Gateway\r\ncontent-length: 0\r\nconnection: close\r\n\r\n"


def _service_of(head: bytes) -> str:
    path = head.split(b" ", 2)[1].decode().partition("?")[0] + "/"
    return next((service for prefix, service in PREFIXES.items() if path.startswith(prefix)), "gateway")


def _for_one_request(head: bytes) -> bytes:
    """With one request a connection, the rest is plain bytes: streams and WebSockets need no parsing."""
    if re.search(rb"\r\nupgrade:", head, re.I):
        return head
    return re.sub(rb"\r\nconnection:[^\r]*", b"", head, flags=re.I)[:-2] + b"connection: close\r\n\r\n"


async def _pipe(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    while data := await source.read(2**16):
        sink.write(data)
        await sink.drain()


class Ingress:
    def __init__(self, ports_of: Callable[[str], Sequence[int]]) -> None:
        self.port = free_port()
        self._ports_of = ports_of
        self._turns = itertools.count()

    def start(self) -> None:
        self._server = run_in_background(asyncio.start_server(self._serve, "127.0.0.1", self.port, limit=2**20))

    def stop(self) -> None:
        self._server.get_loop().call_soon_threadsafe(self._server.close)

    async def _connect(self, service: str) -> tuple[asyncio.StreamReader, asyncio.StreamWriter] | None:
        ports, turn = self._ports_of(service), next(self._turns)
        for offset in range(len(ports)):
            with contextlib.suppress(ConnectionError):
                return await asyncio.open_connection("127.0.0.1", ports[(turn + offset) % len(ports)])
        return None

    async def _serve(self, from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        with contextlib.closing(to_client), contextlib.suppress(ConnectionError, asyncio.IncompleteReadError):
            head = await from_client.readuntil(b"\r\n\r\n")
            if not (connection := await self._connect(_service_of(head))):
                to_client.write(_NO_REPLICA)
                return
            from_service, to_service = connection
            to_service.write(_for_one_request(head))

            async def upload() -> None:
                with contextlib.closing(to_service), contextlib.suppress(ConnectionError):
                    await _pipe(from_client, to_service)

            uploading = asyncio.create_task(upload())
            try:
                await _pipe(from_service, to_client)
            finally:
                uploading.cancel()
