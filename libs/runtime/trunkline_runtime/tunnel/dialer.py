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
from trunkline_common.protocol.endpoint import Endpoint

from ..background import Background
from . import frames
from .frames import Frame, Goodbye, Hello, Holds, Leaving, Notice, Restart, Token, Violation, Welcome
from .link import Closed, Link
from .serving import Serving
from .sockets import Dialled, dial

log = logging.getLogger(__name__)

MOST_OWNERS = 2000
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 15.0
_GREETING = 30.0
_HOLDS_PAUSE = 0.2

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
        """`kind` names a module of the relay service's `kinds`, which is given `params`."""
        self._url = origin + frames.PATH
        self._kind, self._params, self._endpoint = kind, params, endpoint
        self._token, self._holds, self._on_connect = token, holds, on_connect
        self._key = secrets.token_urlsafe(24)
        self._links: dict[Link, Serving] = {}
        self._background = Background()
        self._changed = asyncio.Event()
        self._welcomes = 0
        self._leaving = False

    def holds_changed(self) -> None:
        """Tell the relay what `holds` now says."""
        self._changed.set()

    async def run(self) -> None:
        """Serve until cancelled. Raises `Failure` if the relay refuses for good, and whatever `token` raises."""
        self._background.start(self._report_holds())
        pause, renew = _FIRST_PAUSE, False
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
                pause = _FIRST_PAUSE if lasted else min(2 * pause, _LONGEST_PAUSE)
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
                while any(serving.calls for serving in self._links.values()):  # noqa: ASYNC110
                    await asyncio.sleep(0.05)
        for link in list(self._links):
            await link.flush()

    async def _attempt(self, renew: bool) -> Exception:
        """Returns when another connection is needed, which may be before this one has ended."""
        try:
            token = await asyncio.to_thread(self._token, renew)
        except ConnectionError as error:
            return error
        needed: asyncio.Future[Exception] = asyncio.Future()
        connection = self._background.start(self._connect(token, needed))
        await asyncio.wait([connection, needed], return_when=asyncio.FIRST_COMPLETED)
        return needed.result() if needed.done() else connection.result()

    async def _connect(self, token: str, needed: asyncio.Future[Exception]) -> Exception:
        async def on_notice(notice: Notice) -> None:
            if isinstance(notice, Goodbye):
                raise notice.failure()
            if isinstance(notice, Restart):
                self._background.start(move_on(random.uniform(0, min(notice.within, _LONGEST_PAUSE))))

        async def move_on(delay: float) -> None:
            await asyncio.sleep(delay)
            if not needed.done():
                needed.set_result(Closed("the relay instance is stopping"))

        try:
            async with dial(self._url, token) as dialled:
                welcome = await asyncio.wait_for(self._greet(dialled), _GREETING)
                link = Link(dialled)
                serving = self._links[link] = Serving(link, self._endpoint, welcome.max_message)
                chores = [self._background.start(work) for work in (link.keep_time(), self._renew(link, token))]
                try:
                    self._welcomes += 1
                    link.notify(Holds(self._owners()))  # they may have changed since the greeting
                    self._on_connect(welcome)
                    return await link.run(serving.take, on_notice)
                finally:
                    del self._links[link]
                    for chore in chores:
                        chore.cancel()
                    await serving.close()
        except TimeoutError:
            return Closed("the relay did not answer")
        except (Closed, Violation, Failure) as error:
            return error

    async def _greet(self, dialled: Dialled) -> Welcome:
        host = socket.gethostname()[:200]
        hello = Hello(frames.VERSION, self._kind, self._key, self._params, host, self._owners())
        with suppress(Closed):  # a refusal may already be waiting
            await dialled.send(frames.notice_frame(hello).encode())
        answer = frames.notice_of(Frame.decode(await dialled.receive()))
        if isinstance(answer, Goodbye):
            raise answer.failure()
        if not isinstance(answer, Welcome):
            raise Violation("something other than a welcome")
        return answer

    async def _renew(self, link: Link, token: str) -> None:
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
        return sorted(self._holds())[:MOST_OWNERS]

    async def _report_holds(self) -> None:
        told: list[str] = []
        while True:
            await self._changed.wait()
            self._changed.clear()
            if (owners := self._owners()) != told:
                told = owners
                for link in self._links:
                    link.notify(Holds(owners))
                await asyncio.sleep(_HOLDS_PAUSE)


def _claims(token: str) -> dict[str, Any]:
    return jwt.decode(token, options={"verify_signature": False})
