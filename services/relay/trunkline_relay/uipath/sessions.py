"""A session of the CLI as a `Process`, so that `StdioEndpoint` can serve it."""

import asyncio
import itertools
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from trunkline_common.protocol import rawjson
from trunkline_common.protocol.caller import Caller
from trunkline_common.protocol.message import Message, object_or_empty, one_line
from trunkline_runtime import rpc
from trunkline_runtime.process.launcher import Claim, Ending
from trunkline_runtime.tunnel.frames import MAX_ADDED_BYTES

_FETCH_TIMEOUT = 30.0
_Pipes = tuple[asyncio.StreamReader, asyncio.StreamWriter]
Invoke = Callable[..., None]
"""Takes the name of one of the CLI's SignalR methods, and its arguments."""


class UiPathSession:
    def __init__(self, name: str, near: _Pipes, far: _Pipes, invoke: Invoke, on_stop: Callable[[], None]) -> None:
        self.name = name
        self.stdout, self.stdin = near
        self._requests, self._replies = far
        self._invoke, self._on_stop = invoke, on_stop
        self._waiting: dict[str, bytes] = {}
        self._fetched = asyncio.Event()
        self._announcer = asyncio.create_task(self._announce())

    @staticmethod
    async def pipes(max_message: int) -> tuple[_Pipes, _Pipes]:
        near, far = socket.socketpair()
        return (
            await asyncio.open_unix_connection(sock=near),
            await asyncio.open_unix_connection(sock=far, limit=max_message + 2 * MAX_ADDED_BYTES),
        )

    async def _announce(self) -> None:
        """Tells the CLI of one message at a time, which keeps their order."""
        with suppress(OSError, ValueError):
            for number in map(str, itertools.count(1)):
                if not (line := await self._requests.readline()):
                    break
                self._waiting[number] = line
                self._fetched.clear()
                self._invoke("MessageReceived", self.name, number)
                await asyncio.wait_for(self._fetched.wait(), _FETCH_TIMEOUT)
        self.end()

    def fetch(self, number: str) -> bytes:
        """A JSON array. A message is given out once, however often the CLI retries."""
        if (line := self._waiting.pop(number, None)) is None:
            return b"[]"
        self._fetched.set()
        return b"[%b]" % line

    async def post(self, message: Message) -> None:
        if _reports_death(message):
            self.end()
        elif not self._replies.is_closing():
            self._replies.write(one_line(_without_nulls(message)) + b"\n")
            with suppress(OSError):
                await self._replies.drain()

    def end(self) -> None:
        """As if the process had exited."""
        self._replies.close()

    def claim(self, claim: Claim) -> None:
        """The CLI is told nothing of its callers."""

    def log(self, line: bytes) -> None:
        """The CLI keeps its server's output."""

    def details(self, caller: Caller | None) -> dict[str, Any]:
        return {}

    async def stop(self, ending: Ending) -> None:
        self._announcer.cancel()
        self.stdin.transport.abort()
        self._replies.transport.abort()
        self._on_stop()


def _reports_death(message: Message) -> bool:
    """The CLI's two ways to say that a session's server is gone. Our ids are numbers, and it repeats them as text."""
    if "error" in message.fields:
        return rpc.error_code(message) == -32000 and isinstance(message.key, str)
    return message.id == b"0" and rpc.decoded(rpc.result_of(message), "protocolVersion") == "initialize-failure"


def _without_nulls(message: Message) -> bytes:
    """The CLI writes an absent `params` or `error.data` as null, which strict clients refuse."""
    fields: dict[str, Any] = dict(message.fields)
    if bytes(fields.get("params", b"")) == b"null":
        del fields["params"]
    error = object_or_empty(fields.get("error"))
    if bytes(error.get("data", b"")) == b"null":
        fields["error"] = rpc.without(error, "data")
    return rawjson.encode(fields)
