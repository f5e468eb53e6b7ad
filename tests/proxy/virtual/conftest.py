from tests.policy.conftest import doubled, local, site, upstream  # noqa: F401
