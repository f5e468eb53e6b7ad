"""A replica that starts before `trunkline migrate` has run could read the catalog, but store no change."""

import pytest
import sqlalchemy as sa

from testbed.ports import free_port
from testbed.replica import Replica
from tests.support.readiness import until_it_says


@pytest.mark.needs_server
@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
async def test_a_replica_waits_for_its_migrations_and_accepts_later_ones(store, database_url, tmp_path):
    async def set_schema(revision):
        async with store.write() as connection:
            await connection.execute(sa.text(f"UPDATE alembic_version SET version_num = '{revision}'"))

    await set_schema("0006")
    settings = {
        "TRUNKLINE_PUBLIC_URL": "http://localhost",
        "TRUNKLINE_DATABASE_URL": database_url,
        "TRUNKLINE_KAFKA_BOOTSTRAP": f"127.0.0.1:{free_port()}",
        "TRUNKLINE_BUS_KEYS": "k" * 32,
    }
    replica = Replica("gateway", ["serve", "gateway", "--host", "127.0.0.1"], tmp_path / "log", settings).start()
    try:
        await until_it_says("(has `trunkline migrate` run?): its schema is at revision 0006", replica, timeout=30)
        await set_schema("9999")
        await until_it_says("waiting for Kafka", replica)
    finally:
        replica.kill()
