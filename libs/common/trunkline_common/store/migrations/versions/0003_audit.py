"""The audit trail and its sums per minute."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    required = ("type", "org", "tenant", "folder", "principal", "action", "target", "outcome")
    op.create_table(
        "audit_events",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("time", sa.BigInteger, nullable=False),
        *(sa.Column(name, sa.Text, nullable=False) for name in required),
        *(sa.Column(name, sa.Text) for name in ("client_id", "name", "reason", "trace_id")),
        sa.Column("duration_ms", sa.Float),
    )
    for name in ("time", "trace_id"):
        op.create_index(f"ix_audit_{name}", "audit_events", [name])
    together = ("name", "principal", "target", "folder")
    for name in together:
        op.create_index(f"ix_audit_{name}", "audit_events", [name, "time", *(o for o in together if o != name)])
    for name in ("tenant", "org"):
        op.create_index(f"ix_audit_{name}", "audit_events", [name, "time"])
    for name, usual in (("outcome", "ok"), ("type", "call"), ("action", "tools/call")):
        rare = sa.text(f"{name} <> '{usual}'")
        op.create_index(f"ix_audit_{name}", "audit_events", [name, "time"], sqlite_where=rare, postgresql_where=rare)
    op.create_table(
        "audit_minutes",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("org", "tenant", "folder", "server")),
        sa.Column("time", sa.BigInteger, primary_key=True, index=True),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("calls", "errors")),
        *(sa.Column(name, sa.Float, nullable=False) for name in ("total_ms", "max_ms")),
    )
