"""Resources in the database.

Every change takes the next revision under a row lock, so revisions commit in order and a reader that asks for
"everything after N" misses nothing. A deleted resource leaves a row without a spec, which tells readers that it went.
"""

import asyncio
import logging
import uuid
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from ..keys import Keyring
from ..resources import secrets
from ..resources.base import Ref, Resource, Scope, Spec, kinds, parse
from .database import Store, metadata

log = logging.getLogger(__name__)

resources = sa.Table(
    "resources",
    metadata,
    sa.Column("org", sa.Text, primary_key=True),
    sa.Column("tenant", sa.Text, primary_key=True),
    sa.Column("folder", sa.Text, primary_key=True),
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("folded_name", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("uid", sa.Text, nullable=False),
    sa.Column("spec", sa.JSON(none_as_null=True)),
    sa.Column("sealed", sa.LargeBinary),
    sa.Column("revision", sa.BigInteger, nullable=False, index=True),
)
counter = sa.Table("catalog", metadata, sa.Column("revision", sa.BigInteger, nullable=False))


class Changes(NamedTuple):
    revision: int
    rows: list[tuple[Ref, Resource[Spec] | None]]


async def changes_after(connection: AsyncConnection, known: int) -> Changes:
    revision: int = (await connection.execute(sa.select(counter.c.revision))).scalar_one()
    if revision <= known:
        return Changes(revision, [])
    query = sa.select(resources).where(resources.c.revision > known)
    rows = [row for row in await connection.execute(query) if row.kind in kinds()]
    return Changes(max([revision, *(row.revision for row in rows)]), [_read(row) for row in rows])


def _read(row: sa.Row[Any]) -> tuple[Ref, Resource[Spec] | None]:
    ref = Ref(row.kind, Scope(row.org, row.tenant, row.folder), row.name)
    if row.spec is None:
        return ref, None
    try:
        return ref, Resource(ref, row.uid, parse(row.kind, row.spec), row.sealed, row.revision)
    except ValueError:
        # Written by a newer version. Serving it without the keys that we do not know could drop a restriction.
        log.error("cannot read %s; it is unavailable on this replica", ref)
        return ref, None


async def next_revision(connection: AsyncConnection) -> int:
    """Take the writers' lock, which holds until the transaction ends."""
    update = sa.update(counter).values(revision=counter.c.revision + 1).returning(counter.c.revision)
    revision: int = (await connection.execute(update)).scalar_one()
    return revision


async def release_revision(connection: AsyncConnection) -> None:
    """Give back the revision of a change that turned out empty."""
    await connection.execute(sa.update(counter).values(revision=counter.c.revision - 1))


async def prepare(
    ref: Ref, spec: Spec, old: Resource[Spec] | None, keys: Keyring | None, revision: int
) -> Resource[Spec]:
    """The resource as it would be stored; `old` itself if `spec` changes nothing."""
    stored = secrets.unseal(old, keys) if old and keys else {}
    if secrets.has_password(spec):
        document, values = await asyncio.to_thread(secrets.split, spec, stored)
    else:
        document, values = secrets.split(spec, stored)
    if old and (ref, document, values) == (old.ref, secrets.document(old.spec), stored):
        return old
    uid = old.uid if old else str(uuid.uuid4())
    if values and keys is None:
        raise RuntimeError(f"{ref} has secrets, and this service has no store keys")
    sealed = secrets.seal(ref, uid, values, keys) if keys else None
    return Resource(ref, uid, parse(ref.kind, document), sealed, revision)


async def save(
    store: Store, connection: AsyncConnection, changes: dict[Ref, Resource[Spec] | None], revision: int
) -> None:
    rows = {
        (ref.kind, ref.scope, kinds()[ref.kind].fold(ref.name)): {
            **ref.scope._asdict(),
            "kind": ref.kind,
            "folded_name": kinds()[ref.kind].fold(ref.name),
            "name": ref.name,
            "uid": resource.uid if resource else "",
            "spec": secrets.document(resource.spec) if resource else None,
            "sealed": resource.sealed if resource else None,
            "revision": revision,
        }
        for ref, resource in changes.items()
    }
    insert = store.insert(resources)
    values = {column.name: insert.excluded[column.name] for column in resources.c if not column.primary_key}
    upsert = insert.on_conflict_do_update(index_elements=list(resources.primary_key), set_=values)
    await connection.execute(upsert, list(rows.values()))
