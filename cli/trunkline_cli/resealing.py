"""Moving stored secrets to the first store key, so that the others can be dropped."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from trunkline_common.base.keys import Keyring
from trunkline_common.identity.connections import accounts
from trunkline_common.model.secrets import seal, unseal
from trunkline_common.store import process_runs
from trunkline_common.store.catalog import Catalog

Context = Callable[[sa.Row[Any]], str]
# Columns outside the catalog that the store keys seal, with the context of a row's value.
_COLUMNS: list[tuple[sa.Column[Any], Context]] = [
    (process_runs.process_runs.c.state, lambda row: process_runs.seal_context(row.id)),
    (accounts.account_tokens.c.sealed, lambda row: accounts.seal_context(row.uid)),
]


async def reseal(catalog: Catalog, keys: Keyring) -> int:
    """How many records it changed. Raises `BrokenSeal`, and changes none, if a key is missing."""
    async with catalog.change() as change:
        for resource in catalog:
            if resource.sealed and not keys.is_current(resource.sealed):
                sealed = seal(resource.ref, resource.uid, unseal(resource, keys), keys)
                change.edits[resource.ref] = replace(resource, sealed=sealed, revision=change.revision)
        counts = [await _reseal_column(change.connection, keys, *entry) for entry in _COLUMNS]
    return len(change.edits) + sum(counts)


async def left_to_reseal(catalog: Catalog, connection: AsyncConnection, keys: Keyring) -> int:
    """How many records need a key other than the first."""
    starts = [resource.sealed for resource in catalog]
    for column, _ in _COLUMNS:
        starts += await connection.scalars(sa.select(sa.func.substr(column, 1, 16)))  # a seal begins with its key's id
    return sum(not keys.is_current(start) for start in starts if start)


async def _reseal_column(connection: AsyncConnection, keys: Keyring, column: sa.Column[Any], context: Context) -> int:
    """Row by row, since values can be large, and under a lock, since services go on writing."""
    table, count = column.table, 0
    for key in (await connection.execute(sa.select(*table.primary_key).where(column.is_not(None)))).all():
        this = [part == value for part, value in zip(table.primary_key, key, strict=True)]
        row = (await connection.execute(sa.select(table).where(*this).with_for_update())).first()
        if row and (old := getattr(row, column.name)) and not keys.is_current(old):
            new = keys.seal(keys.open(old, context(row)), context(row))
            await connection.execute(sa.update(table).where(*this).values({column: new}))
            count += 1
    return count
