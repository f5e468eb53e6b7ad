"""Detects a database that answers but cannot be written, and its recovery."""

import shutil
from pathlib import Path

DISK_FULL = "the database's disk is full"
READ_ONLY = "the database is read-only"
_BY_ERROR_CODE = {
    "SQLITE_FULL": DISK_FULL,
    "SQLITE_READONLY": READ_ONLY,
    "53100": DISK_FULL,  # PostgreSQL's disk_full
    "25006": READ_ONLY,  # PostgreSQL's read_only_sql_transaction
}
_PROBE_BYTES = 2**20

# A small write may still fit into a page that has room, so these take about `_PROBE_BYTES` bytes.
SQLITE_PROBE = (f"CREATE TABLE write_probe AS SELECT zeroblob({_PROBE_BYTES})", "DROP TABLE write_probe")
POSTGRESQL_PROBE = (f"CREATE TEMP TABLE write_probe ON COMMIT DROP AS SELECT generate_series(1, {_PROBE_BYTES // 36})",)


def fault_of(error: BaseException) -> str | None:
    """None for any other error."""
    cause = getattr(error, "orig", None)
    return _BY_ERROR_CODE.get(getattr(cause, "sqlite_errorname", None) or getattr(cause, "sqlstate", ""))


def disk_is_full(file: Path) -> bool:
    return shutil.disk_usage(file.parent).free < _PROBE_BYTES
