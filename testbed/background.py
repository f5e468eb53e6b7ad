"""An event loop on a thread of its own, so that servers and async clients also serve synchronous callers."""

import asyncio
import functools
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


@functools.cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="testbed", daemon=True).start()
    return loop


def run_in_background(work: Coroutine[Any, Any, T], timeout: float = 120) -> T:
    """Blocks until `work` is done. Servers and tasks that it started go on."""
    return asyncio.run_coroutine_threadsafe(work, _loop()).result(timeout)
