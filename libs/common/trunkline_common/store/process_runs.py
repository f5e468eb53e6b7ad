"""Runs of agentic processes. The jobs service writes them, and the proxy service reads and cancels them."""

from typing import Literal

import sqlalchemy as sa

from .database import metadata

RunStatus = Literal["working", "completed", "failed", "cancelled"]
"""As the tasks extension has them. Only `working` ever changes, and a tool error counts as `completed`."""

process_runs = sa.Table(
    "process_runs",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("owner", sa.Text, nullable=False, index=True),
    sa.Column("folder", sa.Text, nullable=False),
    sa.Column("process", sa.Text, nullable=False),
    sa.Column("instance", sa.Text, nullable=False),
    sa.Column("status", sa.Text, nullable=False, index=True),
    sa.Column("created", sa.Double, nullable=False),
    sa.Column("updated", sa.Double, nullable=False),
    sa.Column("expires", sa.Double, nullable=False, index=True),
    sa.Column("state", sa.LargeBinary),  # sealed JSON: `jobId` and `progress`, then `result` or `error`
)


def seal_context(run_id: str) -> str:
    return f"process run {run_id}"
