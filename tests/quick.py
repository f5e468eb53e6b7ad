"""Decides which tests need a server. `make test-quick` runs the others, which fail in any run if they start one."""

import pytest

from testbed.guard import servers_forbidden
from tests.lanes import fixtures_named_by


def _uses_shared_fixture(item):
    """A fixture of ours outlives a test only if it is costly to start, which is what makes it a server."""
    # pytest has no public way to ask for a fixture's scope. If this one goes, every run fails at collection.
    lookup = item.session._fixturemanager.getfixturedefs
    definitions = (found[-1] for name in fixtures_named_by(item) if (found := lookup(name, item)))
    return any(d.scope != "function" and d.func.__module__.startswith("tests.") for d in definitions)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in filter(_uses_shared_fixture, items):
        item.add_marker(pytest.mark.needs_server)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    if item.get_closest_marker("needs_server"):
        return (yield)
    with servers_forbidden():
        return (yield)
