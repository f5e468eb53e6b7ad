"""Background tasks. A job's pod imports this at its start, so it must import nothing slow."""

import asyncio
import contextvars
import logging
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from .errors import Failure
from .loops import Loops

log = logging.getLogger(__name__)
T = TypeVar("T")


class TaskSet:
    """Tasks that outlive the request that began them, which their owner can wait for or cancel."""

    _unlogged: tuple[type[Exception], ...] = (Failure,)  # it is meant for whoever awaits the task

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def __len__(self) -> int:
        return len(self._tasks)

    def start(self, work: Coroutine[Any, Any, T], context: contextvars.Context | None = None) -> asyncio.Task[T]:
        task = asyncio.create_task(work, context=context)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    async def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()
        await self.wait()

    async def wait(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()) and not isinstance(error, self._unlogged):
            log.error("a background task failed", exc_info=error)


class Tasks(TaskSet):
    """A service's background tasks."""

    _unlogged = ()

    def __init__(self, loops: Loops) -> None:
        super().__init__()
        self._loops = loops

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """Run in the background until done, or until the service has stopped. A failure is logged."""
        return self.start(work, contextvars.Context())

    def run_forever(self, name: str, loop: Coroutine[Any, Any, Any]) -> None:
        """Run a loop until the service has stopped. If it returns or raises, the process exits with status 1."""
        self._loops.watch(name, self.spawn(loop))

    def every(self, seconds: float, work: Callable[[], Awaitable[object]]) -> None:
        """Repeat `work` with a pause before each round. A round that fails does not end it."""

        async def repeat() -> None:
            while True:
                await asyncio.sleep(seconds)
                try:
                    await work()
                except Exception:
                    log.exception("a periodic task failed")

        self.run_forever("periodic", repeat())

    async def close(self) -> None:
        tasks = list(self._tasks)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
