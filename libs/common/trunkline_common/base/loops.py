"""Watches the background loops that a process cannot do without, so that it never runs on with one of them dead."""

import asyncio
import logging
from typing import Any

log = logging.getLogger(__name__)


class Loops:
    def __init__(self) -> None:
        self.died = asyncio.Event()
        self.cause = ""
        """Which loop ended first, and why."""

    def watch(self, name: str, task: asyncio.Task[Any]) -> asyncio.Task[Any]:
        """The task must run until it is cancelled. If it ends in any other way, `died` is set."""
        task.add_done_callback(lambda _: self._ended(name, task))
        return task

    def _ended(self, name: str, task: asyncio.Task[Any]) -> None:
        if task.cancelling():  # not `cancelled()`, which also holds when something that it awaited was cancelled
            return
        error = asyncio.CancelledError() if task.cancelled() else task.exception()
        cause = f"the {name} loop ended" + (f" with {type(error).__name__}" if error else "")
        log.critical(cause, exc_info=error)
        self.cause = self.cause or cause
        self.died.set()
