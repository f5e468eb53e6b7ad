"""Writing the audit trail. A batch goes to the database as one JSON value, so a row costs the event loop little."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

import msgspec
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from trunkline_common.audit import AuditData, AuditEvent
from trunkline_common.ids import new_id
from trunkline_common.store.database import Store

from .tables import MINUTE, events, minutes, to_micros

# In bytes. Callers choose some of these texts, and PostgreSQL refuses an index entry of more than 2,704.
MAX_TEXT, MAX_FOLDER = 300, 1500
_DELETE_BATCH = 5000
_INSERT = "INSERT INTO audit_events SELECT {} FROM {} WHERE true ON CONFLICT DO NOTHING RETURNING id"
_SQLITE_INSERT = _INSERT.format(
    ", ".join(f"json_extract(value, '$[{index}]')" for index in range(len(events.c))), "json_each(?)"
)
_POSTGRESQL_INSERT = _INSERT.format(
    ", ".join(f"CAST(value->>{index} AS {column.type})" for index, column in enumerate(events.c)),
    "jsonb_array_elements(CAST(CAST($1 AS TEXT) AS JSONB))",
)

Row = tuple[Any, ...]


def _cut(text: str, size: int = MAX_TEXT) -> str:
    return text.encode(errors="replace")[:size].decode(errors="ignore")


def _row(event: AuditEvent) -> Row:
    """In the order of the table's columns."""
    data = event.data
    return (
        event.id,
        to_micros(event.time),
        event.type.removeprefix("trunkline."),
        _cut(data.org),
        _cut(data.tenant),
        _cut(data.folder, MAX_FOLDER),
        _cut(data.principal),
        _cut(data.action),
        _cut(data.target),
        data.outcome,
        data.client_id and _cut(data.client_id),
        data.name and _cut(data.name),
        data.reason,
        data.trace_id,
        data.duration_ms,
    )


def _storable(value: object) -> object:
    return value.encode(errors="replace").decode().replace("\0", "?") if isinstance(value, str) else value


def _encode(rows: dict[str, Row]) -> tuple[dict[str, Row], bytes]:
    """One row that the database refused would hold up every row behind it, so odd text is replaced."""
    try:
        encoded = msgspec.json.encode(list(rows.values()))
        if b"\\u0000" not in encoded:
            return rows, encoded
    except UnicodeError:
        pass
    rows = {key: tuple(map(_storable, row)) for key, row in rows.items()}
    return rows, msgspec.json.encode(list(rows.values()))


async def save(store: Store, batch: list[AuditEvent]) -> None:
    """Store each event, and count it, once however often it comes."""
    if not batch:
        return
    rows, encoded = _encode({event.id: _row(event) for event in reversed(batch)})
    async with store.write() as connection:
        statement = _SQLITE_INSERT if store.is_sqlite else _POSTGRESQL_INSERT
        added = (await connection.exec_driver_sql(statement, (encoded.decode(),))).scalars().all()
        await _add_to_minutes(store, connection, (rows[event_id] for event_id in added))


async def _add_to_minutes(store: Store, connection: AsyncConnection, rows: Iterable[Row]) -> None:
    durations: defaultdict[Row, list[float]] = defaultdict(list)
    errors: defaultdict[Row, int] = defaultdict(int)
    for _, micros, sort, org, tenant, folder, _, _, server, outcome, _, _, _, _, duration in rows:
        if sort == "call" and folder and server:
            key = (org, tenant, folder, server, micros - micros % MINUTE)
            durations[key].append(duration or 0.0)
            errors[key] += outcome != "ok"
    if not durations:
        return
    sums = [  # sorted, so that replicas take their row locks in one order
        dict(zip(minutes.c.keys(), (*key, len(times), errors[key], sum(times), max(times)), strict=True))
        for key, times in sorted(durations.items())
    ]
    insert = store.insert(minutes)
    new = insert.excluded
    totals: dict[str, Any] = {name: minutes.c[name] + new[name] for name in ("calls", "errors", "total_ms")}
    totals["max_ms"] = sa.case((new.max_ms > minutes.c.max_ms, new.max_ms), else_=minutes.c.max_ms)
    await connection.execute(insert.on_conflict_do_update(index_elements=list(minutes.primary_key), set_=totals), sums)


async def record_directly(store: Store, changes: list[AuditData]) -> None:
    """For changes that are made while there is no bus."""
    now, source = datetime.now(UTC), "/trunkline/control"
    batch = [AuditEvent(id=new_id(), source=source, type="trunkline.change", time=now, data=data) for data in changes]
    await save(store, batch)


async def expire(store: Store, retention: float) -> None:
    """In small transactions, so that other writers get their turn."""
    horizon = int((time.time() - retention) * 1e6)
    for table in (events, minutes):
        key = sa.tuple_(*table.primary_key)
        oldest = sa.select(*table.primary_key).where(table.c.time < horizon).limit(_DELETE_BATCH).correlate(None)
        deleted = _DELETE_BATCH
        while deleted == _DELETE_BATCH:
            async with store.write() as connection:
                deleted = (await connection.execute(sa.delete(table).where(key.in_(oldest)))).rowcount
            await asyncio.sleep(0)
