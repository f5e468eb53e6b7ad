import pytest

from tests.support.upstream import Upstream

pytest.register_assert_rewrite("tests.common.store.support")


@pytest.fixture(scope="package")
def upstream():
    with Upstream() as mock:
        yield mock
