"""Ending tokens before they expire. Every replica refuses them after its next poll of the catalog."""

import time

import sqlalchemy as sa

from ..model.kinds.token_state import RevocationSpec
from ..model.resource import Ref, Scope
from ..protocol.audit import AuditEvent
from ..store.catalog import Catalog
from ..store.grants import Grant, grants
from .tokens import MAX_LIFETIME, Holder

MAX_ACCESS_LIFETIME = 86400
"""Of any access token that an OAuth grant gives."""
TICKET_LIFETIME = 90 * 86400
"""Of what `uipath run` gets for a token. The token's revocation must be remembered for as long."""


async def revoke(catalog: Catalog, org: str, name: str, until: float, *events: AuditEvent) -> None:
    """Refuse the tokens whose `jti` or `sid` is `name` (a job's id, say). `until` is when the last of them expires."""
    await _revoke(catalog, org, name, until, grants.c.id == name, *events)


async def revoke_grant(catalog: Catalog, grant: Grant, event: AuditEvent) -> None:
    until = grant.expires if grant.kind == "personal" else time.time() + MAX_ACCESS_LIFETIME
    await revoke(catalog, grant.org, grant.id, until + (0 if grant.kind == "mcp" else TICKET_LIFETIME), event)


async def revoke_holder(catalog: Catalog, holder: Holder, event: AuditEvent) -> None:
    """End every token, grant and sign-in of a user, or of an app and those it holds for users. New ones still work."""
    theirs = (grants.c.holder == holder.uid) | (grants.c.via == holder.uid)
    await _revoke(catalog, holder.ref.scope.org, holder.uid, time.time() + MAX_LIFETIME, theirs, event)


async def _revoke(
    catalog: Catalog, org: str, name: str, until: float, ended: sa.ColumnElement[bool], *events: AuditEvent
) -> None:
    async with catalog.change() as change:
        change.record(*events)
        await change.put(Ref(RevocationSpec.kind.name, Scope(org), name), RevocationSpec(until=until))
        await change.connection.execute(sa.delete(grants).where(grants.c.org == org, ended))
