"""Bounds the large replies that are in memory while their clients read them. The others wait their turn on Kafka."""

import asyncio
from collections import Counter

from ..errors import Failure, Reason

SLOW_READER = Reason("slow_reader", 503, "The client read its replies too slowly, and too much was waiting for it.")


class Room:
    def __init__(self, max_message: int, patience: float = 30) -> None:
        self._share, self._size, self._patience = 4 * max_message, 16 * max_message, patience
        self._taken = Counter[str]()
        self._freed = asyncio.Event()

    async def take(self, caller: str, size: int) -> None:
        try:
            async with asyncio.timeout(self._patience):
                while self._taken and (
                    self._taken[caller] + size > max(size, self._share) or self._taken.total() + size > self._size
                ):
                    await self._freed.wait()
        except TimeoutError:
            raise Failure(SLOW_READER, "Earlier large replies are still being read.") from None
        self._taken[caller] += size

    def give_back(self, caller: str, size: int) -> None:
        self._taken -= Counter({caller: size})
        self._freed.set()
        self._freed.clear()
