import pytest

from testbed.cluster import Cluster
from tests.support.upstream import Upstream

from .sites import Site


@pytest.fixture(scope="package")
def two_relays(kafka, postgres):
    """A test that ends a replica must `revive` it."""
    services = {"auth": 1, "control": 1, "gateway": 1, "dispatcher": 1, "jobs": 1, "relay": 2}
    with Cluster(kafka, postgres, services) as cluster:
        yield cluster


@pytest.fixture
def site(up, tmp_path):
    with Site(up, tmp_path) as site:
        yield site


@pytest.fixture
def upstream():
    with Upstream() as upstream:
        yield upstream
