"""Connections, transactions and the schema's migrations."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.asyncio import AsyncConnection, create_async_engine

metadata = sa.MetaData()
"""Every service declares its tables here, and creates them in a migration."""

UNAVAILABLE = (sa.exc.DBAPIError, sa.exc.TimeoutError, OSError)
"""What a database that is down or restarting raises."""
_MIGRATION_LOCK = 0x7472756E6B


class Store:
    def __init__(self, url: str) -> None:
        address = sa.make_url(url)
        self.is_sqlite = address.drivername == "sqlite"
        if self.is_sqlite:
            self.engine = create_async_engine(address.set(drivername="sqlite+aiosqlite"), connect_args={"timeout": 30})
            sa.event.listen(self.engine.sync_engine, "connect", _configure_sqlite)
        else:
            self.engine = create_async_engine(
                "postgresql+asyncpg://", async_creator=lambda: _connect_postgresql(url), pool_pre_ping=True
            )
        # SQLite has one writer. Queueing for it here is fair, where its own busy wait is not.
        self._writer = asyncio.Lock() if self.is_sqlite else nullcontext()

    @asynccontextmanager
    async def read(self) -> AsyncIterator[AsyncConnection]:
        async with self.engine.connect() as connection:
            yield connection

    @asynccontextmanager
    async def write(self) -> AsyncIterator[AsyncConnection]:
        """A transaction that commits when the block ends. Do not nest them."""
        async with self._writer, self.engine.begin() as connection:
            if self.is_sqlite:
                await connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def insert(self, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
        """An INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
        return sqlite.insert(table) if self.is_sqlite else postgresql.insert(table)

    async def migrate(self) -> None:
        async with self.write() as connection:
            if not self.is_sqlite:
                await connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            await connection.run_sync(_upgrade)

    async def close(self) -> None:
        await self.engine.dispose()


async def _connect_postgresql(url: str) -> Any:
    """Lets asyncpg read the URL itself, so that libpq's parameters such as `sslmode` work."""
    import asyncpg

    try:
        return await asyncpg.connect(url, timeout=5, command_timeout=60)
    except asyncpg.PostgresError as error:
        raise ConnectionError(str(error)) from error


def _configure_sqlite(connection: Any, _record: object) -> None:
    connection.isolation_level = None  # `write` begins transactions itself
    cursor = connection.cursor()
    for pragma in ("journal_mode=WAL", "synchronous=NORMAL", "foreign_keys=ON"):
        cursor.execute(f"PRAGMA {pragma}")
    cursor.close()


def _upgrade(connection: sa.Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    command.upgrade(config, "head")
