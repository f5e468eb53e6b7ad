import pytest

from tests.control.conftest import database_url, store, tree  # noqa: F401
from tests.support.upstream import Upstream

pytest.register_assert_rewrite("tests.state.support")


@pytest.fixture(scope="package")
def upstream():
    with Upstream() as mock:
        yield mock
