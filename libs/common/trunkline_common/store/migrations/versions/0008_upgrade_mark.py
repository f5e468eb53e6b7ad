"""Marks a database that the first release has filled, whose replicas may still be running."""

import uuid

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

_MARK = """
    INSERT INTO resources (org, tenant, folder, kind, folded_name, name, uid, spec, revision)
    SELECT '', '', '', 'upgrade', 'sealing', 'sealing', :uid, '{}', revision FROM catalog
"""


def upgrade() -> None:
    connection = op.get_bind()
    if connection.execute(sa.text("UPDATE catalog SET revision = revision + 1 WHERE revision > 0")).rowcount:
        connection.execute(sa.text(_MARK), {"uid": str(uuid.uuid4())})
