"""The rule that chooses the quick tests, and the guard that holds them to it."""

import subprocess

import pytest

from testbed.cache import cached
from testbed.process import Process
from testbed.replica import TRUNKLINE


def test_a_quick_test_cannot_start_a_server_or_fetch_anything(tmp_path):
    for attempt in (
        Process(["true"], tmp_path / "server.log").start,
        lambda: cached("nothing", lambda folder: None),
        lambda: subprocess.run([*TRUNKLINE, "up", "--help"], check=False),
    ):
        with pytest.raises(RuntimeError, match="mark it `needs_server`"):
            attempt()


@pytest.fixture(scope="module")
def shared():
    pass


@pytest.fixture
def indirect(shared):
    pass


def test_a_shared_fixture_marks_its_tests_and_lifts_the_guard(indirect, request, tmp_path):
    assert request.node.get_closest_marker("needs_server")
    assert Process(["true"], tmp_path / "server.log").start().wait() == 0
