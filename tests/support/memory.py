"""Counts the memory that a piece of code asks for."""

import contextlib
import tracemalloc


@contextlib.contextmanager
def allocating_under(mebibytes):
    tracemalloc.start()
    try:
        yield
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < mebibytes * 2**20, f"it took {peak >> 20} MiB"
