"""Keeps an `Endpoint` connected to the relay service, through restarts, outages and new tokens."""

import asyncio
import logging
import random
import secrets
import socket
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import jwt

from trunkline_common.base.errors import Failure
from trunkline_common.base.tasks import TaskSet
from trunkline_common.protocol.endpoint import Endpoint

from . import frames
from .frames import Frame, Goodbye, Hello, Holds, Leaving, Notice, ProtocolViolation, Restart, Token, Welcome
from .link import SocketClosed, TunnelLink
from .server import TunnelServer
from .sockets import ClientSocket, dial

log = logging.getLogger(__name__)

MAX_OWNERS = 2000
_MIN_BACKOFF, _MAX_BACKOFF = 0.25, 15.0
_WELCOME_TIMEOUT = 30.0
_HOLDS_INTERVAL = 0.2

TokenSource = Callable[[bool], str]
"""Gives a token; with True, a new one if it can. It may block. It raises `ConnectionError` if a later try may work."""


class Dialer:
    def __init__(
        self,
        origin: str,
        kind: str,
        params: dict[str, Any],
        endpoint: Endpoint,
        token: TokenSource,
        *,
        holds: Callable[[], Iterable[str]] = tuple,
        on_connect: Callable[[Welcome], None] = lambda _: None,
    ) -> None:
        """The relay service's kinds.py lists each `kind` and its `params`."""
        self._url = origin + frames.PATH
        self._kind, self._params, self._endpoint = kind, params, endpoint
        self._token, self._holds, self._on_connect = token, holds, on_connect
        self._key = secrets.token_urlsafe(24)
        self._links: dict[TunnelLink, TunnelServer] = {}
        self._background = TaskSet()
        self._changed = asyncio.Event()
        self._welcomes = 0
        self._leaving = False

    def holds_changed(self) -> None:
        """Tell the relay what `holds` now says."""
        self._changed.set()

    async def run(self) -> None:
        """Serve until cancelled. Raises `Failure` if the relay refuses for good, and whatever `token` raises."""
        self._background.start(self._report_holds())
        pause, renew = _MIN_BACKOFF, False
        try:
            while not self._leaving:
                began, welcomes = time.monotonic(), self._welcomes
                why = await self._attempt(renew)
                status = why.status if isinstance(why, Failure) else 503
                refused_again = renew and welcomes == self._welcomes
                if (status == 401 and refused_again) or (status < 500 and status not in (401, 409, 429)):
                    raise why
                renew = status == 401
                lasted = welcomes != self._welcomes and time.monotonic() - began > 2
                pause = _MIN_BACKOFF if lasted else min(2 * pause, _MAX_BACKOFF)
                log.warning("no tunnel (%s); dialling again", str(why).rstrip("."))
                await asyncio.sleep(random.uniform(pause / 2, pause))
            await asyncio.Event().wait()
        finally:
            await self._background.cancel()

    async def leave(self, timeout: float = 10.0) -> None:
        """Take no new work, and wait so long for the calls in flight. Then cancel `run`."""
        self._leaving = True
        for link in self._links:
            link.notify(Leaving())
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await asyncio.sleep(0.1)
                while any(server.calls for server in self._links.values()):  # noqa: ASYNC110
                    await asyncio.sleep(0.05)
        for link in list(self._links):
            await link.flush()

    async def _attempt(self, renew: bool) -> Exception:
        """Returns when another connection is needed, which may be before this one has ended."""
        try:
            token = await asyncio.to_thread(self._token, renew)
        except ConnectionError as error:
            return error
        redial: asyncio.Future[Exception] = asyncio.Future()
        connection = self._background.start(self._connect(token, redial))
        await asyncio.wait([connection, redial], return_when=asyncio.FIRST_COMPLETED)
        return redial.result() if redial.done() else connection.result()

    async def _connect(self, token: str, redial: asyncio.Future[Exception]) -> Exception:
        async def on_notice(notice: Notice) -> None:
            if isinstance(notice, Goodbye):
                raise notice.failure()
            if isinstance(notice, Restart):
                self._background.start(redial_after(random.uniform(0, min(notice.within, _MAX_BACKOFF))))

        async def redial_after(delay: float) -> None:
            await asyncio.sleep(delay)
            if not redial.done():
                redial.set_result(SocketClosed("the relay instance is stopping"))

        try:
            async with dial(self._url, token) as connected:
                welcome = await asyncio.wait_for(self._handshake(connected), _WELCOME_TIMEOUT)
                link = TunnelLink(connected)
                server = self._links[link] = TunnelServer(link, self._endpoint, welcome.max_message)
                tasks = [self._background.start(work) for work in (link.run_ticks(), self._renew(link, token))]
                try:
                    self._welcomes += 1
                    link.notify(Holds(self._owners()))  # they may have changed since the `Hello`
                    self._on_connect(welcome)
                    return await link.run(server.take, on_notice)
                finally:
                    del self._links[link]
                    for task in tasks:
                        task.cancel()
                    await server.close()
        except TimeoutError:
            return SocketClosed("the relay did not answer")
        except (SocketClosed, ProtocolViolation, Failure) as error:
            return error

    async def _handshake(self, connected: ClientSocket) -> Welcome:
        host = socket.gethostname()[:200]
        hello = Hello(frames.VERSION, self._kind, self._key, self._params, host, self._owners())
        with suppress(SocketClosed):  # a refusal may already be waiting
            await connected.send(frames.notice_frame(hello).encode())
        answer = frames.notice_of(Frame.decode(await connected.receive()))
        if isinstance(answer, Goodbye):
            raise answer.failure()
        if not isinstance(answer, Welcome):
            raise ProtocolViolation("something other than a welcome")
        return answer

    async def _renew(self, link: TunnelLink, token: str) -> None:
        skew = 0.0  # of this machine's clock, as the latest new token showed it
        while True:
            await asyncio.sleep(max((_claims(token)["exp"] - time.time() + skew) / 2, 1))
            try:
                renewed = await asyncio.to_thread(self._token, True)
            except Exception as error:  # the token in use is still good
                log.warning("cannot renew the token: %s", error)
                continue
            if renewed != token:
                token, skew = renewed, time.time() - _claims(renewed)["iat"]
                link.notify(Token(token))

    def _owners(self) -> list[str]:
        return sorted(self._holds())[:MAX_OWNERS]

    async def _report_holds(self) -> None:
        told: list[str] = []
        while True:
            await self._changed.wait()
            self._changed.clear()
            if (owners := self._owners()) != told:
                told = owners
                for link in self._links:
                    link.notify(Holds(owners))
                await asyncio.sleep(_HOLDS_INTERVAL)


def _claims(token: str) -> dict[str, Any]:
    return jwt.decode(token, options={"verify_signature": False})
