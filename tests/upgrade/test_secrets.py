"""What the last release stored in clear gets encrypted, but not while one of its replicas still reads it."""

import pytest

from testbed.cluster import Cluster
from testbed.deployment import Up
from testbed.postgres import query
from testbed.release import released
from testbed.replica import TRUNKLINE
from testbed.wait import eventually
from tests.jobs.hosting import Hosting, value
from tests.jobs.test_command_secrets import COMMANDS, last_log, talkative
from tests.proxy.connectors.conftest import folder_for, users_of
from tests.proxy.connectors.test_connections import link_for, mine
from tests.proxy.connectors.upstream import Service
from tests.support.checks import assert_works
from tests.support.folder import Folder
from tests.support.mcp_client import MODERN

pytestmark = pytest.mark.needs_server


def files_of(up):
    return b"".join(file.read_bytes() for file in up.data_dir.glob("trunkline.db*"))


async def test_a_data_folder_is_sealed_at_the_start(upstream, tag):
    with Up(env=COMMANDS).using(released()) as up, Service() as service:
        ann = users_of(up)[0]
        connection = service.connection(up) | {"tokenUrl": f"{service.url}/token?code={tag}"}
        server = upstream.spec | {"url": f"{upstream.url}?k={tag}", "connection": "api"}
        remote = folder_for(up, connections={"api": connection}, servers={"remote": server})
        service.connect(ann, await link_for(remote, "remote", ann), "ann")
        hosted = Hosting(up, assets={"Key": {"text": "x"}}, servers={"app": talkative(tag, f"last-{tag}")})
        async with hosted.client("app"):
            assert tag in await last_log(hosted)
        await eventually(lambda: tag in up.api.get("/orgs/acme/audit").text, "the account's audit event")

        up.process.upgrade()
        assert tag.encode() not in files_of(up)
        assert "--api-key" in await last_log(hosted)
        async with hosted.client("app") as client:
            assert (await value(client, "any"))["backwards"][::-1] == f"last-{tag}"
        async with remote.client("remote", MODERN, token=ann.token) as client:
            await assert_works(client)
        assert upstream.urls[-1] == f"/mcp?k={tag}"
        assert [bool(entry["connected"]) for entry in mine(remote, ann)] == [True]


def in_clear(cluster, tag):
    return tag in str(query(cluster.database_url, "SELECT spec::text FROM resources"))


@pytest.mark.slow
async def test_a_rolling_upgrade_seals_after_the_last_old_replica(kafka, postgres, upstream, tag):
    async def assert_served(*slugs):
        for slug in slugs:
            async with folder.client(slug, MODERN) as client:
                await assert_works(client)
            assert upstream.urls[-1] == f"/mcp?k={slug}-{tag}"

    def keyed(slug):
        return {slug: upstream.spec | {"url": f"{upstream.url}?k={slug}-{tag}"}}

    with Cluster(kafka, postgres).using(released()) as cluster:
        folder = Folder(cluster, servers=keyed("before"))
        assert "will be encrypted" in cluster.using(TRUNKLINE).cli("migrate", env=cluster.settings()).stdout
        folder.apply(servers=keyed("by-old"))
        cluster.replicas_of("control")[0].upgrade()
        folder.apply(servers=keyed("by-new"))
        for service in ("auth", "gateway", "dispatcher"):
            cluster.replicas_of(service)[0].upgrade()
        await assert_served("before", "by-old", "by-new")
        assert in_clear(cluster, tag)
        assert tag not in cluster.api.get("/orgs/acme/manifest").text

        cluster.replicas_of("proxy")[0].upgrade()
        await eventually(lambda: not in_clear(cluster, tag), "the queries to be sealed")
        await assert_served("before", "by-old", "by-new")


async def test_migrate_seals_when_no_replica_runs(kafka, postgres, upstream, tag):
    servers = {"s": upstream.spec | {"url": f"{upstream.url}?k={tag}"}}
    manifest = {"tenants": {"default": {"folders": {"Shared": {"servers": servers}}}}}
    with Cluster(kafka, postgres, {}, manifest).using(released()) as cluster:
        assert in_clear(cluster, tag)
        cluster.using(TRUNKLINE).cli("migrate", "--no-topics", env=cluster.settings())
        assert not in_clear(cluster, tag)
