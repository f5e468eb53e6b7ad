import pytest

from testbed.cache import program

from .hosting import Hosting


@pytest.fixture(scope="session", autouse=True)
def sandbox():
    program("bwrap", "install bubblewrap")
    program("nft", "install nftables")


@pytest.fixture
def folder(up):
    with Hosting(up) as hosting:
        yield hosting
