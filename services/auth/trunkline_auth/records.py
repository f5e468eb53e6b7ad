"""Short-lived state that every replica must agree on: codes, registrations and counters. Keys are stored as digests."""

import hashlib
import time
from typing import Any, NamedTuple

import sqlalchemy as sa

from trunkline_common.store.database import Store, metadata

auth_records = sa.Table(
    "auth_records",
    metadata,
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("data", sa.JSON, nullable=False),
    sa.Column("uses", sa.Integer, nullable=False),
    sa.Column("expires", sa.Double, nullable=False, index=True),
)
_c = auth_records.c


class Record(NamedTuple):
    data: dict[str, Any]
    uses: int
    expires: float


def digest(key: str) -> str:
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


class Records:
    """The records of one kind. An expired record is as good as gone."""

    def __init__(self, store: Store, kind: str) -> None:
        self._store = store
        self._kind = kind

    def _live(self, key: str) -> sa.ColumnElement[bool]:
        return sa.and_(_c.kind == self._kind, _c.digest == digest(key), _c.expires > time.time())

    async def add(self, key: str, data: dict[str, Any], lifetime: float) -> bool:
        """False if the key is taken."""
        row = {"kind": self._kind, "digest": digest(key), "data": data, "uses": 0, "expires": time.time() + lifetime}
        insert = self._store.insert(auth_records).values(row).on_conflict_do_nothing().returning(_c.kind)
        async with self._store.write() as connection:
            return (await connection.execute(insert)).first() is not None

    async def get(self, key: str) -> Record | None:
        async with self._store.read() as connection:
            row = (await connection.execute(sa.select(_c.data, _c.uses, _c.expires).where(self._live(key)))).first()
        return Record(*row) if row else None

    async def use(self, key: str) -> Record | None:
        """Count a use. Of any number of callers, one sees `uses == 1`."""
        update = sa.update(auth_records).where(self._live(key)).values(uses=_c.uses + 1)
        async with self._store.write() as connection:
            row = (await connection.execute(update.returning(_c.data, _c.uses, _c.expires))).first()
        return Record(*row) if row else None

    async def extend(self, key: str, lifetime: float) -> None:
        """It counts as a use."""
        update = sa.update(auth_records).where(self._live(key)).values(uses=_c.uses + 1, expires=time.time() + lifetime)
        async with self._store.write() as connection:
            await connection.execute(update)

    async def drop_oldest_unused(self) -> bool:
        """False if every record has been used."""
        unused = (_c.kind == self._kind) & (_c.uses == 0)
        oldest = sa.select(_c.digest).where(unused, _c.expires > time.time()).order_by(_c.expires).limit(1)
        async with self._store.write() as connection:
            found = await connection.scalar(oldest)
            await connection.execute(sa.delete(auth_records).where(unused, _c.digest == found))
        return found is not None

    async def tally(self, key: str, window: float) -> Record:
        """Count an event. The count starts again `window` seconds after the first."""
        now = time.time()
        over = _c.expires <= now
        insert = self._store.insert(auth_records).values(
            kind=self._kind, digest=digest(key), data={}, uses=1, expires=now + window
        )
        again = {
            "uses": sa.case((over, 1), else_=_c.uses + 1),
            "expires": sa.case((over, now + window), else_=_c.expires),
        }
        upsert = insert.on_conflict_do_update(index_elements=[_c.kind, _c.digest], set_=again)
        async with self._store.write() as connection:
            return Record(*(await connection.execute(upsert.returning(_c.data, _c.uses, _c.expires))).one())

    async def size(self) -> int:
        query = sa.select(sa.func.count()).where(_c.kind == self._kind, _c.expires > time.time())
        async with self._store.read() as connection:
            return (await connection.execute(query)).scalar_one()
