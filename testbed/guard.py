"""Keeps the quick tests quick: while one runs, no server starts and nothing is fetched."""

import contextlib
import subprocess
from collections.abc import Iterator
from typing import Any
from unittest import mock

_SERVING_COMMANDS = ("up", "serve")
_start_process = subprocess.Popen.__init__
_forbidden = False


@contextlib.contextmanager
def servers_forbidden() -> Iterator[None]:
    global _forbidden
    _forbidden = True
    try:
        with mock.patch.object(subprocess.Popen, "__init__", _start_unless_serving):
            yield
    finally:
        _forbidden = False


def check_allowed(what: str) -> None:
    if _forbidden:
        raise RuntimeError(f"this test needs {what}, so it is not a quick one: mark it `needs_server`")


def _start_unless_serving(process: Any, args: Any, *more: Any, **options: Any) -> None:
    """Catches the tests that run `trunkline up` or `trunkline serve` without the testbed."""
    if isinstance(args, list | tuple) and any(word in args for word in _SERVING_COMMANDS):
        check_allowed("Trunkline to run")
    _start_process(process, args, *more, **options)
