"""Counts each caller's tool calls to each server. They all pass one dispatcher, whichever gateway took them."""

import math
from collections import deque
from dataclasses import dataclass, field

from trunkline_common.errors import Failure, Reason, Refusal
from trunkline_common.resources.kinds.controls import RateLimit
from trunkline_common.units import format_duration

RATE_LIMITED = Reason("rate_limited", 429, "The caller has used up the server's `rateLimit`. See `Retry-After`.")
_SLICES = 100


@dataclass(slots=True)
class _Slice:
    """Calls made close together. They all count until the last has left the period, so the limit is never passed."""

    first: float
    last: float
    calls: int = 0


@dataclass(slots=True)
class _Window:
    slices: deque[_Slice] = field(default_factory=deque)
    calls: int = 0
    empty_at: float = 0.0


class Quotas:
    """A sliding window whose size does not grow with the limit. A refused call is not counted."""

    def __init__(self) -> None:
        self._windows: dict[str, _Window] = {}

    def take(self, owner: str, limit: RateLimit, now: float) -> None:
        window = self._windows.get(owner) or self._windows.setdefault(owner, _Window())
        slices = window.slices
        while slices and slices[0].last + limit.per <= now:
            window.calls -= slices.popleft().calls
        if window.calls >= limit.calls:
            raise _refusal(window, limit, now)
        if not slices or now - slices[-1].first > limit.per / _SLICES:
            slices.append(_Slice(now, now))
        slices[-1].last = now
        slices[-1].calls += 1
        window.calls += 1
        window.empty_at = now + limit.per

    def sweep(self, now: float) -> None:
        self._windows = {owner: window for owner, window in self._windows.items() if window.empty_at > now}


def _refusal(window: _Window, limit: RateLimit, now: float) -> Failure:
    left = window.calls
    for oldest in window.slices:  # more than one must go if the limit has been lowered
        left -= oldest.calls
        if left < limit.calls:
            break
    wait = max(1, math.ceil(oldest.last + limit.per - now))
    text = f"The limit of {limit.calls} calls per {format_duration(limit.per)} is used up. Try again in {wait} s."
    return Refusal(RATE_LIMITED, text, data={"retryAfter": wait}, headers={"retry-after": str(wait)})
