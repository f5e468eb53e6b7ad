"""Job records and packages."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    required = ("org", "tenant", "folder", "folder_uid", "server", "runs", "instance", "state", "log")
    op.create_table(
        "jobs",
        sa.Column("id", sa.Text, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in required),
        sa.Column("caller", sa.Text),
        sa.Column("ending", sa.Text),
        sa.Column("exit_code", sa.Integer),
        sa.Column("started", sa.Double, nullable=False),
        sa.Column("ended", sa.Double, index=True),
        sa.Column("token_expires", sa.Double, nullable=False),
    )
    op.create_index("ix_jobs_folder", "jobs", ["folder_uid", "started"])
    op.create_table(
        "package_files",
        sa.Column("uid", sa.Text, primary_key=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
