"""Remembers call ids until their start deadline, after which a copy would be refused anyway."""

import time

from ..base import clock
from ..protocol.events import Call

_MARGIN_SECONDS = 10  # longer than the caller waits for a first reply


class Deduplicator:
    def __init__(self) -> None:
        self._by_second: dict[int, set[str]] = {}
        self._keep_until: dict[int, float] = {}  # by the monotonic clock, since the wall clock can jump

    def is_duplicate(self, call: Call) -> bool:
        """Remember the call, and return whether it was already known."""
        second = int(call.start_by)
        ids = self._by_second.get(second)
        if ids is None:
            self._forget_expired()
            ids = self._by_second[second] = set()
            self._keep_until[second] = time.monotonic() + call.start_by - call.created + _MARGIN_SECONDS
        known = call.id in ids
        ids.add(call.id)
        return known

    def _forget_expired(self) -> None:
        for second, keep_until in list(self._keep_until.items()):
            if second < clock.now() - _MARGIN_SECONDS and keep_until < time.monotonic():
                del self._by_second[second], self._keep_until[second]
