"""Resources and the catalog's revision."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "resources",
        sa.Column("org", sa.Text, primary_key=True),
        sa.Column("tenant", sa.Text, primary_key=True),
        sa.Column("folder", sa.Text, primary_key=True),
        sa.Column("kind", sa.Text, primary_key=True),
        sa.Column("folded_name", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("uid", sa.Text, nullable=False),
        sa.Column("spec", sa.JSON(none_as_null=True)),
        sa.Column("sealed", sa.LargeBinary),
        sa.Column("revision", sa.BigInteger, nullable=False, index=True),
    )
    counter = op.create_table("catalog", sa.Column("revision", sa.BigInteger, nullable=False))
    op.bulk_insert(counter, [{"revision": 0}])
