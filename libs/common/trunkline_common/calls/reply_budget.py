"""Bounds the large replies that are in memory while their clients read them. The others wait on Kafka."""

import asyncio

from ..base.errors import Failure, Reason
from ..base.fair_share import FairShare

SLOW_READER = Reason("slow_reader", 503, "The client read its replies too slowly, and too much was waiting for it.")


class ReplyBudget:
    def __init__(self, max_message: int, timeout: float = 30) -> None:
        self._caller_limit, self._timeout = 4 * max_message, timeout
        self._taken = FairShare(16 * max_message)
        self._freed = asyncio.Event()

    async def take(self, caller: str, size: int) -> None:
        try:
            async with asyncio.timeout(self._timeout):
                while self._taken.used and (
                    self._taken.held[caller] + size > max(size, self._caller_limit)
                    or not self._taken.admits(caller, size)
                ):
                    await self._freed.wait()
        except TimeoutError:
            raise Failure(SLOW_READER, "Earlier large replies are still being read.") from None
        self._taken.take(caller, size)

    def give_back(self, caller: str, size: int) -> None:
        self._taken.give_back(caller, size)
        self._freed.set()
        self._freed.clear()
