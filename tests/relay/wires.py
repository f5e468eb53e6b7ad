"""What may stand between a runtime and the platform, on a thread of the test process."""

import asyncio
import contextlib
import json
from urllib.parse import urlsplit

from testbed.background import run_in_background
from testbed.ports import free_port


class Wire:
    """Forwards TCP to `target`, or a tunnel to the first of `relays` that answers, and records what comes back."""

    def __init__(self, target, *, relays=(), tls=None, proxy=False, path=None):
        """With `proxy` it expects CONNECT first. With `path` it listens on a Unix socket."""
        self.target, self.relays = target, list(relays)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.received = bytearray()
        self.connects = []
        self.frozen = False
        """Nothing passes, and nobody is told."""
        self.canned = {}
        """A status and a JSON body, given in the platform's place to a request that starts with these bytes."""
        self._tls, self._proxy, self._path = tls, proxy, path
        self._writers = set()

    def __enter__(self):
        if self._path:
            self._server = run_in_background(asyncio.start_unix_server(self._serve, self._path))
        else:
            self._server = run_in_background(asyncio.start_server(self._serve, "127.0.0.1", self.port, ssl=self._tls))
        return self

    def __exit__(self, *_):
        self._server.get_loop().call_soon_threadsafe(self._server.close)
        self.cut()

    def cut(self):
        async def cut():
            for writer in list(self._writers):
                writer.transport.abort()

        run_in_background(cut())

    async def _serve(self, reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError):
            if self._proxy:
                self.connects.append((await reader.readuntil(b"\r\n\r\n")).decode())
                writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            head = await reader.read(2**16)
            for start, (status, fields) in self.canned.items():
                if head.startswith(start):
                    body = json.dumps(fields).encode()
                    writer.write(b"HTTP/1.1 %d No\r\ncontent-length: %d\r\n\r\n%b" % (status, len(body), body))
                    await reader.read()
                    return
            for url in (head.startswith(b"GET /relay_/") and self.relays) or [self.target]:
                with contextlib.suppress(ConnectionRefusedError):
                    answers, onward = await asyncio.open_connection("127.0.0.1", urlsplit(url).port)
                    onward.write(head)
                    self._writers |= {writer, onward}
                    await asyncio.gather(
                        self._pipe(reader, onward, bytearray()), self._pipe(answers, writer, self.received)
                    )
                    return

    async def _pipe(self, source, sink, record):
        with contextlib.closing(sink), contextlib.suppress(OSError):
            while data := await source.read(2**16):
                if not self.frozen:
                    record += data
                    sink.write(data)
                    await sink.drain()
        self._writers.discard(sink)
