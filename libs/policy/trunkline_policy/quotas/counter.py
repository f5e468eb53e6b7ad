"""Counts each caller's tool calls to each server. They all pass one dispatcher, whichever gateway took them."""

import math
from collections import defaultdict, deque
from dataclasses import dataclass, field
from operator import attrgetter

from trunkline_common.base.errors import Failure, Reason, Refusal
from trunkline_common.base.ids import new_id
from trunkline_common.base.units import format_duration
from trunkline_common.model.kinds.controls import RateLimit

RATE_LIMITED = Reason("rate_limited", 429, "The caller has used up the server's `rateLimit`. See `Retry-After`.")
_SLICES = 100


@dataclass(slots=True)
class Slice:
    """Calls made close together. They all count until the last one expires, so the limit is never exceeded."""

    owner: str
    first: float
    last: float
    expires: float
    calls: int = 0
    id: str = field(default_factory=new_id)


@dataclass(slots=True)
class _Window:
    slices: deque[Slice] = field(default_factory=deque)
    """In the order of their last calls."""
    calls: int = 0
    empty_at: float = 0.0
    own: Slice | None = None
    """The slice that this dispatcher last counted in. It never adds to another dispatcher's."""


class QuotaCounter:
    """A sliding window whose memory does not grow with the limit. A refused call is not counted."""

    def __init__(self) -> None:
        self._windows: defaultdict[str, _Window] = defaultdict(_Window)
        self.unsaved: dict[str, Slice] = {}
        """The slices that have changed since they were last stored, by id."""

    def take(self, owner: str, limit: RateLimit, now: float) -> None:
        window = self._windows[owner]
        slices = window.slices
        while slices and slices[0].last + limit.per <= now:
            window.calls -= slices.popleft().calls
        if window.calls >= limit.calls:
            raise _refusal(window, limit, now)
        own = window.own
        if not slices or own is not slices[-1] or now - own.first > limit.per / _SLICES:
            own = window.own = Slice(owner, now, now, now)
            slices.append(own)
        own.last, own.expires = now, now + limit.per
        own.calls += 1
        window.calls += 1
        window.empty_at = own.expires
        self.unsaved[own.id] = own

    def merge(self, stored: Slice) -> None:
        """Count a slice of another dispatcher, in place of any earlier state of it."""
        window = self._windows[stored.owner]
        slices = [known for known in window.slices if known.id != stored.id and known.expires > stored.last]
        slices.append(stored)
        window.slices = deque(sorted(slices, key=attrgetter("last")))
        window.calls = sum(map(attrgetter("calls"), slices))
        window.empty_at = max(window.empty_at, stored.expires)

    def sweep(self, now: float) -> None:
        for owner in [owner for owner, window in self._windows.items() if window.empty_at <= now]:
            del self._windows[owner]
        self.unsaved = {key: unsaved for key, unsaved in self.unsaved.items() if unsaved.expires > now}


def _refusal(window: _Window, limit: RateLimit, now: float) -> Failure:
    left = window.calls
    for oldest in window.slices:  # more than one must go if the limit has been lowered
        left -= oldest.calls
        if left < limit.calls:
            break
    wait = max(1, math.ceil(oldest.last + limit.per - now))
    text = f"The limit of {limit.calls} calls per {format_duration(limit.per)} is used up. Try again in {wait} s."
    return Refusal(RATE_LIMITED, text, data={"retryAfter": wait})
