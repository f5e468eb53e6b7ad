"""Collects audit events and hands them on in batches, off the call path."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

from prometheus_client import Counter

from ..audit import AuditEvent

log = logging.getLogger(__name__)

AuditHandler = Callable[[list[AuditEvent]], Awaitable[None]]
DROPPED = Counter("trunkline_audit_dropped", "Audit events lost because too many were waiting to be passed on.")
_CAPACITY = 200_000
_BATCH = 2000
_PAUSE = 0.5


async def insist(handler: AuditHandler, events: list[AuditEvent]) -> None:
    while True:
        try:
            return await handler(events)
        except Exception as error:
            log.warning("cannot pass on %d audit events; will try again: %s", len(events), type(error).__name__)
            await asyncio.sleep(1)


class AuditQueue:
    def __init__(self) -> None:
        self._waiting: list[AuditEvent] = []
        self._closing = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    def put(self, event: AuditEvent) -> None:
        if len(self._waiting) < _CAPACITY:
            self._waiting.append(event)
        else:
            DROPPED.inc()

    def deliver_to(self, handler: AuditHandler) -> None:
        self._task = asyncio.create_task(self._deliver(handler))

    async def _deliver(self, handler: AuditHandler) -> None:
        while self._waiting or not self._closing.is_set():
            if len(self._waiting) < _BATCH:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._closing.wait(), _PAUSE)
            if batch := self._waiting[:_BATCH]:
                del self._waiting[:_BATCH]
                await insist(handler, batch)

    async def close(self) -> None:
        self._closing.set()
        if self._task:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._task, 5)
