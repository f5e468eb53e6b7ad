"""Runs of agentic processes."""

import sqlalchemy as sa
from alembic import op

revision = "process_runs"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "process_runs",
        sa.Column("id", sa.Text, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("owner", "folder", "instance")),
        sa.Column("status", sa.Text, nullable=False, index=True),
        *(sa.Column(name, sa.Double, nullable=False) for name in ("created", "updated")),
        sa.Column("expires", sa.Double, nullable=False, index=True),
        sa.Column("state", sa.LargeBinary),
    )
