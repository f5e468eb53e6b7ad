import pytest

from tests.proxy.conftest import upstream  # noqa: F401

pytest.register_assert_rewrite("tests.upgrade.access", "tests.upgrade.records", "tests.upgrade.servers")
