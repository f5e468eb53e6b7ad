"""Remembers call ids until their start deadline, after which a copy would be refused anyway."""

import time

from ..events import Call


class Seen:
    def __init__(self) -> None:
        self._by_second: dict[int, set[str]] = {}

    def before(self, call: Call) -> bool:
        """Whether this call has been here before. It has now."""
        second = int(call.start_by)
        ids = self._by_second.get(second)
        if ids is None:
            forget_below = time.time() - 10  # past the time that the caller waits for a first reply
            self._by_second = {key: value for key, value in self._by_second.items() if key >= forget_below}
            ids = self._by_second[second] = set()
        known = call.id in ids
        ids.add(call.id)
        return known
