import pytest

from testbed.cache import program

from .hosting import Hosting


@pytest.fixture(scope="session", autouse=True)
def bubblewrap():
    program("bwrap", "install bubblewrap")


@pytest.fixture
def folder(up):
    with Hosting(up) as hosting:
        yield hosting
