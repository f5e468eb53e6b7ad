"""Collects audit events and hands them on in batches, off the call path."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

from ..base.loops import Loops
from ..protocol.audit import AuditEvent
from .drops import count_audit_drop

log = logging.getLogger(__name__)

AuditHandler = Callable[[list[AuditEvent]], Awaitable[None]]
_MAX_EVENTS = 200_000
_BATCH_EVENTS = 2000
_LINGER_SECONDS = 0.5
_CLOSE_TIMEOUT = 5.0


async def retry_until_handled(handler: AuditHandler, events: list[AuditEvent]) -> None:
    while True:
        try:
            return await handler(events)
        except Exception as error:
            log.warning("cannot pass on %d audit events; will try again: %s", len(events), type(error).__name__)
            await asyncio.sleep(1)


class AuditQueue:
    def __init__(self) -> None:
        self._waiting: list[AuditEvent] = []  # a batch stays here until the handler has succeeded
        self._closing = asyncio.Event()
        self._flushed = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    def put(self, event: AuditEvent) -> None:
        if len(self._waiting) < _MAX_EVENTS:
            self._waiting.append(event)
        else:
            count_audit_drop("queue_full")

    def deliver_to(self, handler: AuditHandler, loops: Loops) -> None:
        self._task = loops.watch("audit", asyncio.create_task(self._deliver(handler)))

    async def _deliver(self, handler: AuditHandler) -> None:
        while True:
            if len(self._waiting) < _BATCH_EVENTS:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_LINGER_SECONDS):
                        await self._closing.wait()
            if batch := self._waiting[:_BATCH_EVENTS]:
                await retry_until_handled(handler, batch)
                del self._waiting[: len(batch)]
            elif self._closing.is_set():
                self._flushed.set()
                await asyncio.Future()  # until `close` cancels it

    async def close(self) -> None:
        self._closing.set()
        if self._task:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._flushed.wait(), _CLOSE_TIMEOUT)
            self._task.cancel()
        if self._waiting:
            count_audit_drop("shutdown", len(self._waiting))
            log.error("%d audit events are lost at shutdown", len(self._waiting))
