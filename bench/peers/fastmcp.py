"""FastMCP's proxy."""

import contextlib
import secrets
import time
from collections.abc import Iterator
from pathlib import Path

import jwt

from testbed.cache import virtualenv
from testbed.ports import free_port

from ..run import Bench
from ..subjects import Subject, listening

VERSION = "4.2.10"
NAME = f"FastMCP {VERSION}"
_QUIET = {"FASTMCP_CHECK_FOR_UPDATES": "off", "FASTMCP_TELEMETRY_MODE": "off", "FASTMCP_LOG_LEVEL": "WARNING"}


@contextlib.contextmanager
def start(bench: Bench, upstream: str) -> Iterator[Subject]:
    python = virtualenv(f"fastmcp-{VERSION}", f"fastmcp=={VERSION}", "uvloop", "httptools")
    port, key = free_port(), secrets.token_hex(32)
    token = jwt.encode({"sub": "bench", "exp": int(time.time()) + 3600}, key, "HS256")
    script = Path(__file__).with_name("fastmcp_proxy.py")
    with listening(bench, [python, script, str(port), key, upstream], port, token, _QUIET) as subject:
        subject.streams = False  # it is fastest when it answers in JSON, which has no room for progress
        yield subject
