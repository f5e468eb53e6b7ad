"""The audit events that have yet to reach the bus, who started a job, and finding the oldest unused registration."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "audit_outbox",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("event", sa.LargeBinary, nullable=False),
        sa.Column("due", sa.Double, nullable=False, index=True),
    )
    op.add_column("audit_events", sa.Column("started_by", sa.Text))
    op.create_index("ix_auth_records_use", "auth_records", ["kind", "uses", "expires"])
