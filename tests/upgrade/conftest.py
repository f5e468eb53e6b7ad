import pytest

pytest.register_assert_rewrite("tests.upgrade.access", "tests.upgrade.records", "tests.upgrade.servers")
