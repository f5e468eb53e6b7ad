"""Long-lived access that a user has given: personal access tokens, and OAuth grants that can be refreshed.

A row holds no credential. Tokens name it in their `sid` claim.
"""

import secrets
import time
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, Self

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from ..model.unreadable import UnreadableRow
from .database import metadata

grants = sa.Table(
    "grants",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("org", sa.Text, nullable=False),
    sa.Column("holder", sa.Text, nullable=False, index=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("scope", sa.Text, nullable=False),
    sa.Column("client_id", sa.Text),
    sa.Column("via", sa.Text),
    sa.Column("tenant", sa.Text),
    sa.Column("resource", sa.Text),
    sa.Column("revision", sa.BigInteger, nullable=False),
    sa.Column("created", sa.Double, nullable=False),
    sa.Column("expires", sa.Double, nullable=False, index=True),
    sa.Column("generation", sa.Integer, nullable=False),
    sa.Column("rotations", sa.JSON, nullable=False),
)


@dataclass(frozen=True, kw_only=True)
class Grant:
    id: str = field(default_factory=lambda: secrets.token_hex(16))
    kind: Literal["personal", "login", "app", "mcp"]
    """A personal access token, a command-line login, an external app, or a client that no administrator registered."""
    org: str
    holder: str
    """The user's uid."""
    name: str
    """The token's name, or the client's."""
    scope: str
    client_id: str | None = None
    via: str | None = None
    """The external app's uid."""
    tenant: str | None = None
    """Set if a tenant's authorization server issued it."""
    resource: str | None = None
    """The URL of the server or tenant that it is bound to."""
    revision: int
    """The catalog revision at which it was given."""
    created: float = field(default_factory=time.time)
    expires: float
    generation: int = 0
    """How many times its refresh token has been replaced."""
    rotations: list[float] = field(default_factory=list)
    """When the latest replacements happened."""

    @classmethod
    def from_stored(cls, data: dict[str, Any]) -> Self:
        """For a grant that waits in a code's record. A key from a later version may narrow it, so none is ignored."""
        try:
            return cls(**data)
        except TypeError:
            raise UnreadableRow("grant") from None


async def add(connection: AsyncConnection, grant: Grant) -> None:
    await connection.execute(sa.insert(grants).values(asdict(grant)))


async def find(connection: AsyncConnection, *conditions: sa.ColumnElement[bool], lock: bool = False) -> list[Grant]:
    """The grants that have not expired, newest first."""
    query = sa.select(grants).where(grants.c.expires > time.time(), *conditions).order_by(grants.c.created.desc())
    return [Grant(**row._asdict()) for row in await connection.execute(query.with_for_update() if lock else query)]
