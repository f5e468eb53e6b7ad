"""Copying between two connections."""

import asyncio
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import NamedTuple

CHUNK = 2**16


class StreamPair(NamedTuple):
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    async def send(self, data: bytes) -> None:
        if self.writer.is_closing():
            raise ConnectionResetError
        self.writer.write(data)
        await self.writer.drain()
        await asyncio.sleep(0)  # a fast sender must not block the event loop


@asynccontextmanager
async def opened(connected: socket.socket) -> AsyncIterator[StreamPair]:
    connection = StreamPair(*await asyncio.open_connection(sock=connected))
    connection.writer.transport.set_write_buffer_limits(0)  # so that all is sent once `send` returns
    try:
        yield connection
    finally:
        connection.writer.transport.abort()


async def copy(source: StreamPair, target: StreamPair) -> None:
    while data := await source.reader.read(CHUNK):
        await target.send(data)
    if not target.writer.is_closing():
        target.writer.write_eof()


async def join(one: StreamPair, other: StreamPair) -> None:
    """Until both directions have ended, or one has failed."""
    async with asyncio.TaskGroup() as group:
        group.create_task(copy(one, other))
        group.create_task(copy(other, one))


async def serve(
    listener: socket.socket, handle: Callable[[StreamPair], Awaitable[None]], slots: asyncio.Semaphore
) -> None:
    """Until cancelled, which closes every connection. A connection waits until one of the `slots` is free."""
    loop = asyncio.get_running_loop()

    async def handle_one(accepted: socket.socket) -> None:
        try:
            async with opened(accepted) as connection:
                await handle(connection)
        except* OSError:
            pass  # the peer sees its connection close
        finally:
            slots.release()

    async with asyncio.TaskGroup() as group:
        while await slots.acquire():
            try:
                group.create_task(handle_one((await loop.sock_accept(listener))[0]))
            except OSError:  # such as having no file descriptor left
                slots.release()
                await asyncio.sleep(0.1)
