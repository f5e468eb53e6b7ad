import pytest

from tests.support.folder import Folder
from tests.support.upstream import Upstream


@pytest.fixture(scope="module")
def _running_upstream():
    with Upstream() as mock:
        yield mock


@pytest.fixture
def upstream(_running_upstream):
    """The module's mock, with nothing left of the test before."""
    _running_upstream.reset()
    yield _running_upstream
    _running_upstream.reset()


@pytest.fixture(scope="module")
def folder(deployment, _running_upstream):
    return Folder(deployment, servers={"mock": _running_upstream.spec})
