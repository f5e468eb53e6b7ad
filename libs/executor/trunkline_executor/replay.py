"""The replies that an executor keeps so that a client can resume a stream."""

import time
from collections import OrderedDict, deque
from collections.abc import Callable
from typing import NamedTuple

from trunkline_common.protocol.events import Reply

_OVERHEAD_BYTES = 1500  # a reply's objects, and its share of the call's
_KEEP_DELIVERED_SECONDS = 60.0
_NEARLY_EMPTY_DIVISOR = 16


class _Kept(NamedTuple):
    at: float
    size: int
    replies: deque[Reply]
    on_empty: Callable[[], None]


class _Delivered(NamedTuple):
    at: float
    owner: str
    replies: deque[Reply]


class ReplayBuffer:
    """Bounded in time and in bytes. When it is full, the owner who has the most in it loses their oldest.

    Nearly all streams reach their client whole and are never resumed. So those that seem delivered are dropped after
    a minute, unless the buffer is nearly empty.
    """

    def __init__(self, window: float, capacity: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._window, self._capacity, self._clock = window, capacity, clock
        self._kept: dict[str, OrderedDict[int, _Kept]] = {}  # by owner, then by the reply's identity
        self._delivered: OrderedDict[str, _Delivered] = OrderedDict()  # by the listener's id
        self._sizes: dict[str, int] = {}
        self._size = 0

    def keep(self, owner: str, replies: deque[Reply], reply: Reply, on_empty: Callable[[], None]) -> None:
        """Append `reply` to a stream's `replies`, and take it off the front again when it expires."""
        size = len(reply.body) + _OVERHEAD_BYTES
        replies.append(reply)
        if owner not in self._kept:
            self._kept[owner], self._sizes[owner] = OrderedDict(), 0
        self._kept[owner][id(reply)] = _Kept(self._clock(), size, replies, on_empty)
        self._sizes[owner] += size
        self._size += size
        while self._size > self._capacity:
            over_share = self._sizes.get(owner, 0) * len(self._sizes) >= self._size
            largest = owner if over_share else max(self._sizes, key=self._sizes.__getitem__)
            self._drop_first(largest, self._oldest(largest).replies)

    def presume_delivered(self, owner: str, replies: deque[Reply]) -> None:
        """The last of `replies` ended the stream, and went to a listener."""
        self._delivered[replies[-1].call] = _Delivered(self._clock(), owner, replies)

    def presume_undelivered(self, listener: str) -> None:
        self._delivered.pop(listener, None)

    def presume_all_undelivered(self) -> None:
        self._delivered.clear()

    def discard(self, owner: str, replies: deque[Reply]) -> None:
        while replies:
            self._drop_first(owner, replies)

    def expire(self) -> None:
        now = self._clock()
        for owner in list(self._kept):
            while owner in self._kept and (kept := self._oldest(owner)).at < now - self._window:
                self._drop_first(owner, kept.replies)
        while self._delivered and self._size * _NEARLY_EMPTY_DIVISOR > self._capacity:
            stream = next(iter(self._delivered.values()))
            if stream.at > now - _KEEP_DELIVERED_SECONDS:
                break
            self.discard(stream.owner, stream.replies)

    def _oldest(self, owner: str) -> _Kept:
        return next(iter(self._kept[owner].values()))

    def _drop_first(self, owner: str, replies: deque[Reply]) -> None:
        reply = replies.popleft()
        kept = self._kept[owner].pop(id(reply))
        self._size -= kept.size
        self._sizes[owner] -= kept.size
        if not self._kept[owner]:
            del self._kept[owner], self._sizes[owner]
        if not replies:
            self.presume_undelivered(reply.call)
            kept.on_empty()
