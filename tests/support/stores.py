"""Fixtures for a migrated database, with no service around it."""

import contextlib

import pytest

from testbed.postgres import fresh_database
from trunkline_common.store.database import Store

from .tree import Tree


@contextlib.asynccontextmanager
async def migrated(url):
    store = Store(url)
    try:
        await store.migrate()
        yield store
    finally:
        await store.close()


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.needs_server)])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        yield f"sqlite:///{tmp_path}/test.db"
    else:
        with fresh_database(request.getfixturevalue("postgres")) as url:
            yield url


@pytest.fixture
async def store(database_url):
    async with migrated(database_url) as store:
        yield store


@pytest.fixture
async def tree(tmp_path):
    async with migrated(f"sqlite:///{tmp_path}/tree.db") as store:
        yield Tree(store)
