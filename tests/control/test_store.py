"""One contract for SQLite and PostgreSQL."""

import asyncio
import importlib
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from trunkline_common.catalog import Catalog
from trunkline_common.resources import secrets
from trunkline_common.resources.base import Ref, Scope
from trunkline_common.resources.kinds.assets import AssetSpec
from trunkline_common.resources.kinds.places import FolderSpec
from trunkline_common.store.database import Store, metadata
from trunkline_common.store.resources import resources

from .tree import KEYS, SHARED

ASSET = Ref("asset", SHARED, "Count")
ROOT = Path(__file__).parents[2]


async def put(catalog, ref, spec):
    async with catalog.change() as change:
        return await change.put(ref, spec)


async def test_migrations_make_the_declared_tables_and_can_be_repeated(store):
    for package in [*ROOT.glob("services/*/trunkline_*"), *ROOT.glob("libs/*/trunkline_*")]:
        for file in package.rglob("*.py"):
            if "sa.Table(" in file.read_text() and "migrations" not in file.parts:
                importlib.import_module(".".join(file.relative_to(package.parent).with_suffix("").parts))
    await store.migrate()
    async with store.read() as connection:
        assert (
            await connection.run_sync(lambda sync: compare_metadata(MigrationContext.configure(sync), metadata)) == []
        )


async def test_another_replica_sees_changes_and_deletions(store):
    writer, reader = Catalog(store, KEYS), Catalog(store)
    first = await put(writer, ASSET, AssetSpec(integer=1))
    await reader.refresh()
    assert reader.find(ASSET).spec.integer == 1
    async with writer.change() as change:
        change.delete(ASSET)
    await reader.refresh()
    assert reader.find(ASSET) is None
    assert (await put(writer, ASSET, AssetSpec(integer=1))).uid != first.uid


async def test_a_failed_or_empty_change_leaves_no_trace(store):
    catalog = Catalog(store, KEYS)
    await put(catalog, ASSET, AssetSpec(integer=1))
    with pytest.raises(ZeroDivisionError):
        async with catalog.change() as change:
            await change.put(ASSET, AssetSpec(integer=2))
            raise ZeroDivisionError
    await put(catalog, ASSET, AssetSpec(integer=1))
    fresh = Catalog(store)
    await fresh.refresh()
    assert (fresh.revision, fresh.find(ASSET).spec.integer, catalog.find(ASSET).spec.integer) == (1, 1, 1)


async def test_concurrent_writers_lose_no_update(store, database_url):
    other = Store(database_url)
    catalogs = [Catalog(store, KEYS), Catalog(other, KEYS)]
    await put(catalogs[0], ASSET, AssetSpec(integer=0))

    async def increment(catalog):
        async with catalog.change() as change:
            await change.put(ASSET, AssetSpec(integer=catalog.find(ASSET).spec.integer + 1))

    await asyncio.gather(*(increment(catalog) for catalog in catalogs * 10))
    await other.close()
    await catalogs[0].refresh()
    assert catalogs[0].find(ASSET).spec.integer == 20


async def test_a_secret_is_unreadable_in_the_database(store):
    stored = await put(Catalog(store, KEYS), ASSET, AssetSpec(secret="open-sesame"))
    async with store.read() as connection:
        rows = (await connection.execute(sa.select(resources))).all()
    assert len(rows) == 1
    assert "open-sesame" not in repr(rows)
    assert secrets.reveal(stored, KEYS).secret == "open-sesame"


async def test_deleting_a_folder_takes_its_contents_but_not_a_folder_with_a_longer_name(store):
    catalog, tenant = Catalog(store, KEYS), Scope("acme", "default")
    for name in ("Shared", "Shared 2"):
        await put(catalog, Ref("folder", tenant, name), FolderSpec())
        await put(catalog, Ref("asset", tenant.child(name), "A"), AssetSpec(integer=1))
    async with catalog.change() as change:
        change.delete(Ref("folder", tenant, "Shared"))
    assert sorted(str(item.ref) for item in catalog) == [
        "asset acme/default/Shared 2/A",
        "folder acme/default/Shared 2",
    ]
