"""A cluster with two gateways, dispatchers and proxies, for what must hold whichever replica takes a call."""

import pytest

from testbed.cluster import REMOTE_ONLY, Cluster
from testbed.wait import wait_until
from tests.lanes import LIFETIMES

from .folder import Folder
from .upstream import Upstream

_SERVICES = REMOTE_ONLY | {"gateway": 2, "dispatcher": 2, "proxy": 2}


@pytest.fixture(scope="session")
def doubled(kafka, postgres):
    """A cluster in which both dispatchers have been seen at work, so that no rebalance resets a count later."""
    with LIFETIMES["doubled"] as stack:
        cluster = stack.enter_context(Cluster(kafka, postgres, _SERVICES))
        upstream = stack.enter_context(Upstream())
        slugs = [f"s{number}" for number in range(24)]
        folder = Folder(cluster, servers=dict.fromkeys(slugs, upstream.spec))
        headers = {"authorization": f"Bearer {folder.token}"}

        def both_dispatch():
            before = [replica.metric("trunkline_dispatched_total") for replica in cluster.replicas_of("dispatcher")]
            for slug in slugs:
                cluster.http.post(folder.url(slug), json={"jsonrpc": "2.0", "id": 1, "method": "ping"}, headers=headers)
            after = [replica.metric("trunkline_dispatched_total") for replica in cluster.replicas_of("dispatcher")]
            return all(new > old for old, new in zip(before, after, strict=True))

        wait_until(both_dispatch, "each dispatcher to have a partition", 120)
        yield cluster
