"""Ids of calls, traces and audit records."""

import os
import time


def new_id() -> str:
    """32 hex digits: the second, then 96 random bits.

    The audit trail indexes these. In order of time, a batch of them lands on a few pages instead of one page each.
    """
    return f"{int(time.time()):08x}{os.urandom(12).hex()}"
