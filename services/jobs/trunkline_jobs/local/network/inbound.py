"""Relays the service's own connections to the port of a job that serves HTTP. Nothing else can reach that port."""

import asyncio
import os
import socket
from contextlib import ExitStack
from pathlib import Path

from . import streams

_POLL_SECONDS = 0.05
_MAX_CONNECTIONS = 4096


class Inbound:
    def __init__(self, channel: socket.socket, port: int) -> None:
        self._channel, self._port = channel, port
        self._asking = asyncio.Lock()

    async def serve(self, path: Path) -> None:
        """Listen on a Unix socket, from when the job listens on its port and until cancelled."""
        while (first := await self._connect()) is None:  # noqa: ASYNC110 - nothing signals that a port has opened
            await asyncio.sleep(_POLL_SECONDS)
        first.close()
        with socket.create_server(str(path), family=socket.AF_UNIX) as listener, ExitStack() as stack:
            stack.callback(path.unlink, missing_ok=True)
            listener.setblocking(False)
            await streams.serve(listener, self._relay, asyncio.Semaphore(_MAX_CONNECTIONS))

    async def _relay(self, service: streams.StreamPair) -> None:
        if connected := await self._connect():
            async with streams.opened(connected) as job:
                await streams.join(service, job)

    async def _connect(self) -> socket.socket | None:
        async with self._asking:
            try:
                self._channel.send(self._port.to_bytes(2))
                descriptors = await receive_descriptors(self._channel)
            except OSError:
                return None
        return socket.socket(fileno=descriptors[0]) if descriptors else None


async def receive_descriptors(channel: socket.socket) -> list[int]:
    """The descriptors in the next message from `handover`. Empty once it has ended."""
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(channel.fileno(), readable.set)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(channel.fileno())
    descriptors = socket.recv_fds(channel, 1, 16)[1]
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return descriptors
