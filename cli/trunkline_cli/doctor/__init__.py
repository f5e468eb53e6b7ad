"""The checks of `trunkline doctor`. They only read."""

from typing import Literal, NamedTuple

MAX_SKEW = 2.0
"""Seconds. Calls survive more, but each machine judges expiry and dates audit events by its own clock."""
PATIENCE = 20.0


class Finding(NamedTuple):
    check: str
    status: Literal["ok", "warn", "FAIL", "skip"]
    detail: str
    fix: str = ""
