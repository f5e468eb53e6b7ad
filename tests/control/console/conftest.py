import pytest

from tests.support.browser import chromium
from tests.support.people import Person
from tests.support.upstream import Upstream

from .console import Console, Office


@pytest.fixture(scope="package")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="package")
def admin(up):
    return Person(up, admin=True)


@pytest.fixture
def upstream():
    with Upstream() as upstream:
        yield upstream


@pytest.fixture
def office(up, admin, upstream):
    """A folder in which the admin may call the server `mock`."""
    return Office(up, roles={"Automation Developer": [admin.principal]}, servers={"mock": upstream.spec})


@pytest.fixture
def console(browser, admin):
    with Console(browser, admin) as console:
        yield console
