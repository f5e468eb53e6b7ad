"""Throttles the reading of a server that floods, so that the server waits and other calls do not."""

import asyncio
import time

# Work is counted in small messages.
BURST = 1000
"""What one stream may send at full speed."""
OWN_RATE = 100
"""What it may go on sending at full speed, each second."""
SHARED_RATE = 3000
"""What the streams that send more share between them, each second, in a process that is otherwise idle."""
_WORK_PER_YIELD = 32
_LATENESS_FACTOR = 8
_MAX_BACKOFF_SECONDS = 0.25
_LINES_PER_MESSAGE = 10
_BYTES_PER_MESSAGE = 8 * 1024


class Throttle:
    """The throttle of one stream. While its reader waits here, pipes and sockets fill, and so the server waits too."""

    _shared_until = 0.0  # until when this process's flooding streams have used up the shared rate

    def __init__(self) -> None:
        self._work = 0.0
        self._allowance = float(BURST)
        self._refilled = time.monotonic()

    async def message(self, size: int) -> None:
        """Count a message other than a response. Responses are bounded by the calls that ask for them."""
        await self._count(1 + size / _BYTES_PER_MESSAGE)

    async def lines(self, number: int = 1) -> None:
        """Count lines that cost less than a message: those of a log, comments and blank ones."""
        await self._count(number / _LINES_PER_MESSAGE)

    async def _count(self, work: float) -> None:
        self._work += work
        if self._work >= _WORK_PER_YIELD:
            work, self._work = self._work, 0
            await self._wait(self._beyond_allowance(work))

    def _beyond_allowance(self, work: float) -> float:
        now = time.monotonic()
        allowance = min(BURST, self._allowance + (now - self._refilled) * OWN_RATE)
        self._allowance, self._refilled = max(0, allowance - work), now
        return max(0, work - allowance)

    async def _wait(self, excess: float) -> None:
        if not excess:
            await asyncio.sleep(0)
            return
        now = time.monotonic()
        due = Throttle._shared_until = max(Throttle._shared_until, now) + excess / SHARED_RATE
        await asyncio.sleep(due - now)
        # Waking late shows that the event loop is busy with other calls, so floods then get less of it.
        now = time.monotonic()
        Throttle._shared_until = max(
            Throttle._shared_until, now + min((now - due) * _LATENESS_FACTOR, _MAX_BACKOFF_SECONDS)
        )
