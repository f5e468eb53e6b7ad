import pytest

from .support import Described, Site


@pytest.fixture
def upstream():
    with Described() as mock:
        yield mock


@pytest.fixture
def site(doubled):
    return Site(doubled)


@pytest.fixture
def local(up):
    """For what does not depend on the bus."""
    return Site(up)
