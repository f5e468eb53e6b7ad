"""Decides which tests share a worker. An idle cluster costs a third of a core, so few should be up at a time."""

from contextlib import ExitStack

import pytest

SHARED = "shared"
_SLOWEST_FIRST = (
    SHARED,
    "deploy",
    "upgrade",
    "faults",
    "relay",
    "jobs",
    "auth",
    "console",
    "policy",
    "platform",
    "conformance",
)
_LANE = pytest.StashKey[str]()
shared_lane = ExitStack()
"""Closed after the last test that uses the shared cluster."""


def _uses_shared_cluster(item):
    """`faults` has its own fixture of that name."""
    asked = [*item.fixturenames, *(item.callspec.params.values() if hasattr(item, "callspec") else ())]
    return item.path.parent.name != "faults" and any(name in asked for name in ("cluster", "clustered"))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The tests that use the shared cluster are one lane, and the rest of each folder is another."""
    for item in items:
        item.stash[_LANE] = SHARED if _uses_shared_cluster(item) else item.path.parent.name
        item.add_marker(pytest.mark.xdist_group(item.stash[_LANE]))
    ranks = {lane: rank for rank, lane in enumerate(_SLOWEST_FIRST)}
    items.sort(key=lambda item: ranks.get(item.stash[_LANE], len(ranks)))


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown(item, nextitem):
    if item.stash[_LANE] == SHARED and (nextitem is None or nextitem.stash[_LANE] != SHARED):
        shared_lane.close()
