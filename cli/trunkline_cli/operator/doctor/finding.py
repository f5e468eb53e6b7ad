"""The result of one check, and the limits that the checks share."""

from typing import Literal, NamedTuple

MAX_SKEW_SECONDS = 2.0
"""Calls survive more, but each machine judges expiry and dates audit events by its own clock."""
TIMEOUT_SECONDS = 20.0


class Finding(NamedTuple):
    check: str
    status: Literal["ok", "warn", "FAIL", "skip"]
    detail: str
    fix: str = ""
