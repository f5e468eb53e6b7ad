"""The processes of one server configuration, and the warm ones that wait for a caller."""

import asyncio
import logging
import sys
import time
from collections.abc import Callable

from trunkline_common.base.errors import OVERLOADED, Failure, Refusal
from trunkline_common.base.fair_share import FairShare
from trunkline_common.base.tasks import TaskSet

from ..process.launcher import Claim, Launcher, ProcessLimits
from ..process.lifetime import Lifetime
from .connection import StdioConnection

log = logging.getLogger(__name__)

_MIN_BACKOFF, _MAX_BACKOFF = 0.25, 30.0  # seconds until a warm process is replaced; doubles while they fail


class Pool:
    def __init__(self, launcher: Launcher, limits: ProcessLimits, on_change: Callable[[], None]) -> None:
        self._launcher, self._limits, self._on_change = launcher, limits, on_change
        self._all: dict[Lifetime, str] = {}  # with the account that each counts toward
        self._shares = FairShare(limits.processes or sys.maxsize)
        self._warm: list[StdioConnection] = []
        self._launches = TaskSet()
        self._warming: asyncio.Task[None] | None = None
        self._backoff = _MIN_BACKOFF
        self._closed = False
        self._refill = asyncio.Event()
        self._warm_loop = asyncio.create_task(self._keep_warm()) if limits.warm else None

    @property
    def empty(self) -> bool:
        return not self._all and not self._launches

    async def take(self, claim: Claim) -> StdioConnection:
        """An unused process. It is never returned to the pool."""
        if not self._warm and self._warming and not self._warming.done():
            await asyncio.wait([self._warming])  # it may hold the last slot under a cap
        if self._warm:
            connection = self._warm.pop(0)
            connection.life.process.claim(claim)
            connection.life.claim()
            self._backoff = _MIN_BACKOFF
            self._refill.set()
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
        for task in (self._warm_loop, self._warming):
            if task:
                task.cancel()
        for connection in list(self._warm):
            connection.life.end("shutdown" if self._closed else "retired")

    async def close(self) -> None:
        self._closed = True
        self.retire()
        await self._launches.cancel()
        await asyncio.gather(*(life.stop("shutdown") for life in self._all))

    async def _launch(self, claim: Claim | None) -> StdioConnection:
        if self._closed:
            raise _closing()
        account = claim.account if claim else ""
        reclaimed = None if self._shares.admits(account) else self._reclaim(account)
        self._shares.take(account)
        try:
            if reclaimed:
                await asyncio.shield(reclaimed.stopped)
            process = await self._launcher.launch(claim)
        except BaseException:
            self._shares.give_back(account)
            raise
        life = Lifetime(process, self._limits)
        if claim:
            life.claim()
        self._all[life] = account
        life.stopped.add_done_callback(lambda _: self._forget(life))
        return StdioConnection(life)

    def _reclaim(self, asker: str) -> Lifetime:
        idle = ((account, since, life) for life, account in self._all.items() if (since := life.idle_since) is not None)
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
            self._refill.clear()
            while len(self._warm) < self._limits.warm and not self._refill.is_set():
                self._warming = self._launches.start(self._add_warm())
                await asyncio.wait([self._warming])
                if self._warming.cancelled() or self._warming.exception():
                    log.debug("a warm process could not be started")
                    self._back_off()
            await self._refill.wait()
            await asyncio.sleep(self._backoff)  # also lets the session that took one open first

    async def _add_warm(self) -> None:
        connection, began = await self._launch(None), time.monotonic()

        def lost() -> None:
            if connection in self._warm:
                self._warm.remove(connection)
                if time.monotonic() - began > _MAX_BACKOFF:
                    self._backoff = _MIN_BACKOFF
                self._back_off()

        self._warm.append(connection)
        connection.life.on_ending.append(lost)

    def _back_off(self) -> None:
        self._backoff = min(self._backoff * 2, _MAX_BACKOFF)
        self._refill.set()


def _closing() -> Failure:
    return Refusal(OVERLOADED, "This instance is shutting down.")
