"""The replies that an executor keeps so that a client can resume a stream."""

import time
from collections import OrderedDict, deque
from collections.abc import Callable
from typing import NamedTuple

from trunkline_common.protocol.events import Reply

_OVERHEAD = 1500  # a reply's objects, and its share of the call's
_DELIVERED_FOR = 60.0
_ROOMY_SHARE = 16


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

    Nearly all streams reach their client whole, and would fill it for nothing. So those that seem to have done so go
    after a minute, unless it is all but empty.
    """

    def __init__(self, window: float, capacity: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._window, self._capacity, self._clock = window, capacity, clock
        self._kept: dict[str, OrderedDict[int, _Kept]] = {}  # by owner, then by the reply's identity
        self._delivered: OrderedDict[str, _Delivered] = OrderedDict()  # by the listener's id
        self._sizes: dict[str, int] = {}
        self._size = 0

    def keep(self, owner: str, replies: deque[Reply], reply: Reply, on_empty: Callable[[], None]) -> None:
        """Append `reply` to a stream's `replies`, and take it off the front again when its time comes."""
        size = len(reply.body) + _OVERHEAD
        replies.append(reply)
        if owner not in self._kept:
            self._kept[owner], self._sizes[owner] = OrderedDict(), 0
        self._kept[owner][id(reply)] = _Kept(self._clock(), size, replies, on_empty)
        self._sizes[owner] += size
        self._size += size
        while self._size > self._capacity:
            over_share = self._sizes.get(owner, 0) * len(self._sizes) >= self._size
            loser = owner if over_share else max(self._sizes, key=self._sizes.__getitem__)
            self._drop_first(loser, self._oldest(loser).replies)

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
        while self._delivered and self._size * _ROOMY_SHARE > self._capacity:
            stream = next(iter(self._delivered.values()))
            if stream.at > now - _DELIVERED_FOR:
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
