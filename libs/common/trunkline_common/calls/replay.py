"""The replies that an executor keeps so that a client can resume a stream."""

import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from ..events import Reply

_OVERHEAD = 1500  # a reply's objects, and its share of the call's


class _Kept(NamedTuple):
    at: float
    size: int
    replies: deque[Reply]
    on_empty: Callable[[], None]


class ReplayBuffer:
    """Bounded in time and in bytes. When it is full, the owner who has the most in it loses their oldest."""

    def __init__(self, window: float, capacity: int) -> None:
        self._window = window
        self._capacity = capacity
        self._kept: dict[str, deque[_Kept]] = {}
        self._sizes: dict[str, int] = {}
        self._size = 0

    def keep(self, owner: str, replies: deque[Reply], reply: Reply, on_empty: Callable[[], None]) -> None:
        """Append `reply` to a stream's `replies`, and take it off the front again when its time comes."""
        size = len(reply.body) + _OVERHEAD
        replies.append(reply)
        self._kept.setdefault(owner, deque()).append(_Kept(time.monotonic(), size, replies, on_empty))
        self._sizes[owner] = self._sizes.get(owner, 0) + size
        self._size += size
        while self._size > self._capacity:
            over_share = self._sizes.get(owner, 0) * len(self._sizes) >= self._size
            self._drop_oldest(owner if over_share else max(self._sizes, key=self._sizes.__getitem__))

    def expire(self) -> None:
        oldest = time.monotonic() - self._window
        for owner, kept in list(self._kept.items()):
            while kept and kept[0].at < oldest:
                self._drop_oldest(owner)

    def _drop_oldest(self, owner: str) -> None:
        kept = self._kept[owner].popleft()
        self._size -= kept.size
        self._sizes[owner] -= kept.size
        if not self._kept[owner]:
            del self._kept[owner], self._sizes[owner]
        kept.replies.popleft()
        if not kept.replies:
            kept.on_empty()
