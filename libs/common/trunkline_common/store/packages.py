"""Packages' bytes. A row commits with the `package` resource whose uid it has."""

import sqlalchemy as sa

from ..base.errors import Refusal
from ..model.kinds.processes import PackageSpec
from ..model.packages.archive import PACKAGE_MISSING
from ..model.resource import Resource
from .database import Store, metadata
from .resources import resources

package_files = sa.Table(
    "package_files",
    metadata,
    sa.Column("uid", sa.Text, primary_key=True),
    sa.Column("data", sa.LargeBinary, nullable=False),
)


async def read_package(store: Store, package: Resource[PackageSpec]) -> bytes:
    async with store.read() as connection:
        data: bytes | None = await connection.scalar(
            sa.select(package_files.c.data).where(package_files.c.uid == package.uid)
        )
    if data is None:
        raise Refusal(PACKAGE_MISSING, f"The package {package.ref.name} has been deleted.")
    return data


async def drop_unlisted(store: Store) -> None:
    """Remove the bytes of packages that were deleted, alone or with their folder."""
    listed = sa.select(resources.c.uid).where(resources.c.kind == PackageSpec.kind.name)
    async with store.write() as connection:
        await connection.execute(sa.delete(package_files).where(package_files.c.uid.not_in(listed)))
