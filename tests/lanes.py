"""Decides which tests share a worker. An idle cluster costs a third of a core, so few should be up at a time."""

from contextlib import ExitStack

import pytest

LIFETIMES = {"cluster": ExitStack(), "doubled": ExitStack()}
"""For each cluster that several folders use, by its fixture's name. Closed after the last test of its lane."""
_SLOWEST_FIRST = (
    "cluster",
    "faults",
    "relay",
    "deploy",
    "jobs",
    "auth",
    "console",
    "platform",
    "upgrade",
    "store",
    "doubled",
    "policy",
    "cli",
    "conformance",
)
_LANE = pytest.StashKey[str]()


def fixtures_named_by(item):
    """Includes its text parameters, because fixtures such as `deployment` choose another fixture by their parameter."""
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return {*item.fixturenames, *(value for value in parameters if isinstance(value, str))}


def _lane_of(item):
    """The tests that use one of the shared clusters are a lane, and the rest of each folder is another."""
    folder = item.path.parent.name
    asked = fixtures_named_by(item)
    if "doubled" in asked:
        return "doubled"
    if folder != "faults" and ("cluster" in asked or "clustered" in asked):  # `faults` has a `cluster` of its own
        return "cluster"
    return folder


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        item.stash[_LANE] = _lane_of(item)
        item.add_marker(pytest.mark.xdist_group(item.stash[_LANE]))
    ranks = {lane: rank for rank, lane in enumerate(_SLOWEST_FIRST)}
    items.sort(key=lambda item: ranks.get(item.stash[_LANE], len(ranks)))


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown(item, nextitem):
    lane = item.stash[_LANE]
    if lane in LIFETIMES and (nextitem is None or nextitem.stash[_LANE] != lane):
        LIFETIMES[lane].close()
