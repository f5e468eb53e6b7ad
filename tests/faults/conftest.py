"""A cluster that tests may break. Whatever a test ends is started again after it."""

import pytest

from testbed.cluster import REMOTE_ONLY, Cluster
from tests.support.folder import Folder
from tests.support.upstream import Upstream


@pytest.fixture(scope="module")
def _cluster(kafka, postgres):
    with Cluster(kafka, postgres, REMOTE_ONLY | {"gateway": 2}) as cluster:
        yield cluster


@pytest.fixture
def cluster(_cluster):
    _cluster.revive()
    return _cluster


@pytest.fixture
def upstream():
    with Upstream() as mock:
        yield mock


@pytest.fixture
def folder(cluster, upstream):
    return Folder(cluster, servers={"mock": upstream.spec})
