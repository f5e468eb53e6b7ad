"""The time that the instances of a deployment agree on: the median of their clocks, as heartbeats show them.

A deadline that one machine sets and another checks uses `now`, so that a machine whose clock is off still keeps it.
"""

import statistics
import time
from collections import deque

from prometheus_client import Gauge

MAX_SKEW = 45.0
"""Seconds. Tokens and stored expiry times go by each machine's own clock, so one that is further off is not ready."""
_NOISE_SECONDS = 1.0  # a smaller difference may be only the time that heartbeats take to arrive
_SAMPLES = 4
_correction = 0.0
_SKEW = Gauge("trunkline_clock_skew_seconds", "How far this replica's clock is ahead of the others', if over 1 s.")
_SKEW.set_function(lambda: -_correction)


def now() -> float:
    return time.time() + _correction


def fault() -> str | None:
    if abs(_correction) <= MAX_SKEW:
        return None
    return f"the clock is {abs(_correction):.0f} s {'behind' if _correction > 0 else 'ahead of'} the other instances'"


class PeerClocks:
    """Estimates how far each instance's clock is ahead of this one, and sets the correction of `now`."""

    def __init__(self, own_instance: str) -> None:
        self._own_instance = own_instance
        self._offsets: dict[str, deque[float]] = {}

    def observe(self, instance: str, sent: float) -> None:
        global _correction
        offset = sent - time.time()
        self._offsets.setdefault(instance, deque(maxlen=_SAMPLES)).append(offset)
        # Only the quick return of our own heartbeat proves that the others are fresh, and not a backlog.
        if instance == self._own_instance and abs(offset) < _NOISE_SECONDS:
            # A delay only makes an offset look smaller. With `median_low`, both sides of a tie agree.
            median = statistics.median_low(map(max, self._offsets.values()))
            _correction = median if abs(median) > _NOISE_SECONDS else 0.0

    def forget(self, instance: str) -> None:
        self._offsets.pop(instance, None)
