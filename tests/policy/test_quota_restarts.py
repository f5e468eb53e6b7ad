"""A quota is not refilled by restarting or replacing the process that counts it."""

import pytest

from testbed.cluster import Cluster
from testbed.deployment import Up
from tests.support.checks import assert_failure, assert_works
from tests.support.folder import Folder
from tests.support.mcp_client import MODERN


async def use_two_of_three_calls_before(restart, deployment, upstream):
    folder = Folder(deployment, servers={"mock": upstream.spec | {"rateLimit": {"calls": 3, "per": "1h"}}})
    async with folder.client("mock", MODERN) as client:
        await assert_works(client)
        await assert_works(client)
    restart()
    async with folder.client("mock", MODERN) as client:
        await assert_works(client)
        assert_failure(await client.call("echo"), "rate_limited", status=429)


@pytest.mark.needs_server
async def test_a_count_outlasts_a_restart_of_up(upstream):
    with Up() as up:
        await use_two_of_three_calls_before(up.process.upgrade, up, upstream)


async def test_a_count_moves_to_the_dispatcher_that_takes_over(kafka, postgres, upstream):
    with Cluster(kafka, postgres) as cluster:
        [first] = cluster.replicas_of("dispatcher")

        def replace():
            cluster.add("dispatcher")
            first.stop()

        await use_two_of_three_calls_before(replace, cluster, upstream)
