"""Runs of agentic processes."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "process_runs",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("owner", sa.Text, nullable=False, index=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("folder", "process", "instance")),
        sa.Column("status", sa.Text, nullable=False, index=True),
        *(sa.Column(name, sa.Double, nullable=False) for name in ("created", "updated")),
        sa.Column("expires", sa.Double, nullable=False, index=True),
        sa.Column("state", sa.LargeBinary),
    )
