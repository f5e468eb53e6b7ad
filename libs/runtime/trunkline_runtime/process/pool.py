"""The processes of one server configuration, and the warm ones that wait for a caller."""

import asyncio
import logging
import sys
import time
from collections.abc import Callable

from trunkline_common.base.errors import OVERLOADED, Failure, Refusal
from trunkline_common.base.fair_share import FairShare

from ..background import Background
from ..stdio.connection import Connection
from .launcher import Claim, Launcher, Limits, Reclaimable
from .lifetime import Lifetime

log = logging.getLogger(__name__)

_FIRST_PAUSE, _LAST_PAUSE = 0.25, 30.0  # before a warm process is replaced; it doubles while they fail


class Pool:
    def __init__(self, launcher: Launcher, limits: Limits, on_change: Callable[[], None]) -> None:
        self._launcher, self._limits, self._on_change = launcher, limits, on_change
        self._all: dict[Lifetime, str] = {}  # with the holder of each one's place in `_shares`
        self._shares = FairShare(limits.processes or sys.maxsize)
        self._warm: list[Connection] = []
        self._launches = Background()
        self._warming: asyncio.Task[None] | None = None
        self._pause = _FIRST_PAUSE
        self._closed = False
        self._wanted = asyncio.Event()
        self._keeper = asyncio.create_task(self._keep_warm()) if limits.warm else None

    @property
    def empty(self) -> bool:
        return not self._all and not self._launches

    async def take(self, claim: Claim) -> Connection:
        """A process that nobody has used. It never comes back here."""
        if not self._warm and self._warming and not self._warming.done():
            await asyncio.wait([self._warming])  # it may be holding the last place under a cap
        if self._warm:
            connection = self._warm.pop(0)
            connection.life.hand_over(claim)
            self._pause = _FIRST_PAUSE
            self._wanted.set()
            return connection
        launch = self._launches.start(self._launch(claim))
        try:
            return await launch
        except asyncio.CancelledError:
            if launch.done() and not launch.cancelled() and not launch.exception():
                launch.result().life.end("closed")
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise _closing() from None

    def retire(self) -> None:
        """Keep no more warm processes."""
        for task in (self._keeper, self._warming):
            if task:
                task.cancel()
        for connection in list(self._warm):
            connection.life.end("shutdown" if self._closed else "retired")

    async def close(self) -> None:
        self._closed = True
        self.retire()
        await self._launches.cancel()
        await asyncio.gather(*(life.stop("shutdown") for life in self._all))

    async def _launch(self, claim: Claim | None) -> Connection:
        if self._closed:
            raise _closing()
        holder = claim.account if claim else ""
        reclaimed = None if self._shares.admits(holder) else self._reclaim(holder)
        self._shares.take(holder)
        try:
            if reclaimed:
                await asyncio.shield(reclaimed.stopped)
            process = await self._launcher.launch(claim)
        except BaseException:
            self._shares.give_back(holder)
            raise
        life = Lifetime(process, self._limits)
        if claim:
            life.claim()
        if isinstance(process, Reclaimable):
            process.lives_as(life)
        self._all[life] = holder
        life.stopped.add_done_callback(lambda _: self._forget(life))
        return Connection(life)

    def _reclaim(self, asker: str) -> Lifetime:
        idle = ((holder, since, life) for life, holder in self._all.items() if (since := life.idle_since) is not None)
        life = self._shares.to_reclaim(asker, idle)
        if life is None:
            text = f"The runtime has no room for this caller among its {self._shares.size} processes. End a session."
            raise Refusal(OVERLOADED, text)
        life.end("idle")
        return life

    def _forget(self, life: Lifetime) -> None:
        self._shares.give_back(self._all.pop(life))
        self._on_change()

    async def _keep_warm(self) -> None:
        while True:
            self._wanted.clear()
            while len(self._warm) < self._limits.warm and not self._wanted.is_set():
                self._warming = self._launches.start(self._add_warm())
                await asyncio.wait([self._warming])
                if self._warming.cancelled() or self._warming.exception():
                    log.debug("a warm process could not be started")
                    self._slow_down()
            await self._wanted.wait()
            await asyncio.sleep(self._pause)  # also lets the session that took one open first

    async def _add_warm(self) -> None:
        connection, began = await self._launch(None), time.monotonic()

        def lost() -> None:
            if connection in self._warm:
                self._warm.remove(connection)
                if time.monotonic() - began > _LAST_PAUSE:
                    self._pause = _FIRST_PAUSE
                self._slow_down()

        self._warm.append(connection)
        connection.life.on_ending.append(lost)

    def _slow_down(self) -> None:
        self._pause = min(self._pause * 2, _LAST_PAUSE)
        self._wanted.set()


def _closing() -> Failure:
    return Refusal(OVERLOADED, "This instance is shutting down.")
