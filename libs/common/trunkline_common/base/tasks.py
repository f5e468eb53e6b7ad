"""A service's background tasks."""

import asyncio
import contextvars
import logging
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from .loops import Loops

log = logging.getLogger(__name__)


class Tasks:
    def __init__(self, loops: Loops) -> None:
        self._loops = loops
        self._tasks: set[asyncio.Task[Any]] = set()

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """Run in the background until done, or until the service has stopped. A failure is logged."""
        task = asyncio.create_task(work, context=contextvars.Context())
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    def run_forever(self, name: str, loop: Coroutine[Any, Any, Any]) -> None:
        """Run a loop until the service has stopped. If it returns or raises, the process exits with status 1."""
        self._loops.watch(name, self.spawn(loop))

    def every(self, seconds: float, work: Callable[[], Awaitable[object]]) -> None:
        """Repeat a chore with a pause before each round. A round that fails does not end it."""

        async def repeat() -> None:
            while True:
                await asyncio.sleep(seconds)
                try:
                    await work()
                except Exception:
                    log.exception("a periodic task failed")

        self.run_forever("periodic", repeat())

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and task.exception():
            log.error("a background task failed", exc_info=task.exception())

    async def close(self) -> None:
        tasks = list(self._tasks)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
