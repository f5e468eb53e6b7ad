"""A process from its launch to its end: the time limits, and what its callers are told when it is gone."""

import asyncio
import math
from collections.abc import Callable
from typing import Protocol, runtime_checkable

from trunkline_common.base.errors import REPLY_TOO_LARGE, Failure, Outcome, Reason
from trunkline_common.protocol.caller import Caller

from .launcher import Ending, Process, ProcessLimits

SERVER_EXITED = Reason("server_exited", 502, "The server's process ended before it answered.")
SERVER_SILENT = Reason("server_silent", 504, "The server's process started but never answered.")
JOB_TIMEOUT = Reason("job_timeout", 504, "The server's process reached its `job` limit during the call.")
JOB_ENDED = Reason("job_ended", 502, "The server's process was ended during the call, by hand or with its session.")


@runtime_checkable
class Reclaimable(Protocol):
    """A process whose launcher has a cap of its own, and may end an idle one to make room for another caller's."""

    def set_lifetime(self, life: "Lifetime") -> None: ...


class Lifetime:
    def __init__(self, process: Process, limits: ProcessLimits) -> None:
        self.process = process
        self.limits = limits
        self.ending: Ending | None = None
        """Set as soon as it is decided. From then on the process takes no work."""
        self.on_ending: list[Callable[[], None]] = []
        self.stopped: asyncio.Future[None] = asyncio.Future()
        self._loop = asyncio.get_running_loop()
        self._stopping: asyncio.Task[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._claimed = self.retired = False
        self._calls = 0
        self._began = self._used = self._loop.time()
        self._check_limits()
        if isinstance(process, Reclaimable):
            process.set_lifetime(self)

    @property
    def idle_since(self) -> float | None:
        """None while a call is in flight, and once the process is ending."""
        return None if self._calls or self.ending else self._used

    def claim(self) -> None:
        self._claimed = True
        self._began = self._used = self._loop.time()
        self._check_limits()

    def __enter__(self) -> None:
        """A call is in flight, so the process is not idle."""
        self._calls += 1

    def __exit__(self, *_: object) -> None:
        self._calls -= 1
        self._used = self._loop.time()
        if self.retired:
            self.retire()

    def retire(self) -> None:
        """End as soon as no call is in flight."""
        self.retired = True
        if not self._calls:
            self.end("retired")

    def end(self, ending: Ending) -> None:
        if self.ending is None:
            self.ending = ending
            if self._timer:
                self._timer.cancel()
            self._stopping = asyncio.create_task(self.process.stop(ending))
            self._stopping.add_done_callback(lambda _: self.stopped.set_result(None))
            for callback in self.on_ending:
                callback()

    async def stop(self, ending: Ending) -> None:
        self.end(ending)
        await asyncio.shield(self.stopped)

    def failure(self, outcome: Outcome, caller: Caller | None) -> Failure:
        limits, details = self.limits, self.process.details(caller)
        match self.ending:
            case "exited" if details.get("ending") == "stopped":
                reason, text = JOB_ENDED, "Someone stopped the server's job."
            case "exited":
                reason, text = SERVER_EXITED, "The server's process ended before it answered."
            case "unresponsive":
                reason, text = SERVER_SILENT, f"The server did not answer within {limits.start:g} s of its start."
            case "job_limit":
                reason, text = JOB_TIMEOUT, f"The server's process reached its job limit of {limits.job:g} s."
            case "too_large":
                reason, text = REPLY_TOO_LARGE, f"The server wrote a line of more than {limits.message} bytes."
            case _:
                reason, text = JOB_ENDED, f"The server's process was ended ({self.ending})."
        return Failure(reason, text, outcome, data=details)

    def _check_limits(self) -> None:
        if self._timer:
            self._timer.cancel()
        now = self._loop.time()
        job_left = self._began + self.limits.job - now
        idle_left = (now if self._calls else self._used) + self.limits.idle - now if self._claimed else math.inf
        if job_left <= 0:
            self.end("job_limit")
        elif idle_left <= 0:
            self.end("idle")
        elif self.ending is None:
            self._timer = self._loop.call_later(min(job_left, idle_left, 3600), self._check_limits)
