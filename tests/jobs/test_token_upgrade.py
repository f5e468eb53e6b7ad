"""Jobs' tokens while replicas of the last release run beside this version's."""

import pytest

from testbed.cluster import Cluster, every_service
from testbed.release import released
from testbed.replica import TRUNKLINE
from testbed.wait import eventually
from tests.auth.support import bearer
from tests.support.mcp_client import MODERN

from .hosting import Hosting, value


@pytest.mark.slow
async def test_an_old_token_still_works_and_one_from_an_old_auth_replica_is_bound(kafka, postgres):
    async def token_of_job():
        async with folder.client("app") as client:
            return (await value(client, "env"))["TRUNKLINE_ACCESS_TOKEN"]

    def me(token):
        return cluster.http.get(f"{control.url}/api/v1/me", headers=bearer(token)).json()

    with Cluster(kafka, postgres, every_service()).using(released()) as cluster, Hosting(cluster) as folder:
        folder.scripted()
        [old_jobs], old = cluster.replicas_of("jobs"), await token_of_job()
        cluster.using(TRUNKLINE).cli("migrate", env=cluster.settings())
        control = cluster.add("control")
        assert me(old)["startedBy"] is None and me(old)["folders"][0]["roles"] == ["Automation User"]
        old_jobs.stop()
        cluster.add("jobs")
        new = await token_of_job()
        await eventually(lambda: me(new)["startedBy"] == f"app:{folder.app}", "the record of the job's starter")
        async with folder.client("app", MODERN, token=new) as client:  # through the old gateway and dispatcher
            assert await value(client, "echo", {"text": "on"}) == "on"
