"""The checks of `trunkline doctor`. They only read."""

from typing import Literal, NamedTuple

MAX_SKEW = 2.0
"""Seconds. Start deadlines are compared across machines, with a margin of three."""
PATIENCE = 20.0


class Finding(NamedTuple):
    check: str
    status: Literal["ok", "warn", "FAIL", "skip"]
    detail: str
    fix: str = ""
