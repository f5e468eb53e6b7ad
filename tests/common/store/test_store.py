"""One contract for SQLite and PostgreSQL."""

import asyncio
import importlib
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.script import ScriptDirectory

from tests.support.tree import KEYS, SHARED
from trunkline_common.model import secrets
from trunkline_common.model.kinds.assets import AssetSpec
from trunkline_common.model.kinds.containers import FolderSpec
from trunkline_common.model.resource import Ref, Scope
from trunkline_common.store import database
from trunkline_common.store.catalog import Catalog
from trunkline_common.store.database import Store, metadata
from trunkline_common.store.resources import resources

ASSET = Ref("asset", SHARED, "Count")
ROOT = Path(__file__).parents[3]


async def put(catalog, ref, spec):
    async with catalog.change() as change:
        return await change.put(ref, spec)


def declared_tables():
    """A service declares its tables when its modules are imported."""
    for package in [*ROOT.glob("services/*/trunkline_*"), *ROOT.glob("libs/*/trunkline_*")]:
        for file in package.rglob("*.py"):
            if "sa.Table(" in file.read_text():
                importlib.import_module(".".join(file.relative_to(package.parent).with_suffix("").parts))
    return metadata


def schema(connection):
    """As the database describes it. Alembic's own comparison overlooks primary keys and the conditions of indexes."""
    found = sa.inspect(connection)
    return {
        table: {
            "columns": {c["name"]: (str(c["type"]), c["nullable"], c["default"]) for c in found.get_columns(table)},
            "key": found.get_pk_constraint(table)["constrained_columns"],
            "unique": found.get_unique_constraints(table),
            "references": found.get_foreign_keys(table),
            "indexes": {
                index["name"]: (index["column_names"], index["unique"], list(map(str, conditions.values())))
                for index in found.get_indexes(table)
                for conditions in [index.get("dialect_options", {})]
            },
        }
        for table in found.get_table_names()
        if table != "alembic_version"
    }


def test_migrations_are_one_numbered_chain():
    scripts = list(ScriptDirectory(Path(database.__file__).with_name("migrations")).walk_revisions())[::-1]
    numbers = [f"{number:04}" for number in range(1, len(scripts) + 1)]
    assert [script.revision for script in scripts] == numbers
    assert [script.down_revision for script in scripts] == [None, *numbers[:-1]]
    assert [Path(script.path).name[:4] for script in scripts] == numbers


async def test_migrations_make_the_declared_tables_and_can_be_repeated(store):
    await store.migrate()
    async with store.write() as connection:
        migrated = await connection.run_sync(schema)
        await connection.run_sync(declared_tables().drop_all)
        await connection.run_sync(metadata.create_all)
        assert migrated == await connection.run_sync(schema)
    assert migrated.keys() == metadata.tables.keys()


async def test_another_replica_sees_changes_and_deletions(store):
    writer, reader = Catalog(store, KEYS), Catalog(store)
    first = await put(writer, ASSET, AssetSpec(mounted="1"))
    await reader.refresh()
    assert reader.find(ASSET).spec.mounted == "1"
    async with writer.change() as change:
        change.delete(ASSET)
    await reader.refresh()
    assert reader.find(ASSET) is None
    assert (await put(writer, ASSET, AssetSpec(mounted="1"))).uid != first.uid


async def test_a_failed_or_empty_change_leaves_no_trace(store):
    catalog = Catalog(store, KEYS)
    await put(catalog, ASSET, AssetSpec(mounted="1"))
    with pytest.raises(ZeroDivisionError):
        async with catalog.change() as change:
            await change.put(ASSET, AssetSpec(mounted="2"))
            raise ZeroDivisionError
    await put(catalog, ASSET, AssetSpec(mounted="1"))
    fresh = Catalog(store)
    await fresh.refresh()
    assert (fresh.revision, fresh.find(ASSET).spec.mounted, catalog.find(ASSET).spec.mounted) == (1, "1", "1")


async def test_concurrent_writers_lose_no_update(store, database_url):
    other = Store(database_url)
    catalogs = [Catalog(store, KEYS), Catalog(other, KEYS)]
    await put(catalogs[0], ASSET, AssetSpec(mounted="0"))

    async def increment(catalog):
        async with catalog.change() as change:
            await change.put(ASSET, AssetSpec(mounted=str(int(catalog.find(ASSET).spec.mounted) + 1)))

    await asyncio.gather(*(increment(catalog) for catalog in catalogs * 10))
    await other.close()
    await catalogs[0].refresh()
    assert catalogs[0].find(ASSET).spec.mounted == "20"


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
        await put(catalog, Ref("asset", tenant.child(name), "A"), AssetSpec(mounted="1"))
    async with catalog.change() as change:
        change.delete(Ref("folder", tenant, "Shared"))
    assert sorted(str(item.ref) for item in catalog) == [
        "asset acme/default/Shared 2/A",
        "folder acme/default/Shared 2",
    ]
