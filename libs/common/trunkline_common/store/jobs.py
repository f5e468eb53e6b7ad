"""The record of each job. The jobs service writes it and the control service reads it."""

import sqlalchemy as sa

from .database import metadata

jobs = sa.Table(
    "jobs",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("org", sa.Text, nullable=False),
    sa.Column("tenant", sa.Text, nullable=False),
    sa.Column("folder", sa.Text, nullable=False),
    sa.Column("folder_uid", sa.Text, nullable=False),  # a new folder of the same name does not inherit the logs
    sa.Column("server", sa.Text, nullable=False),
    sa.Column("runs", sa.Text, nullable=False),
    sa.Column("caller", sa.Text),
    sa.Column("instance", sa.Text, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("ending", sa.Text),
    sa.Column("exit_code", sa.Integer),
    sa.Column("started", sa.Double, nullable=False),
    sa.Column("ended", sa.Double, index=True),
    sa.Column("token_expires", sa.Double, nullable=False),
    sa.Column("log", sa.Text, nullable=False),
    sa.Index("ix_jobs_folder", "folder_uid", "started"),
)
