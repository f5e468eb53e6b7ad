"""Which open calls and streams a change of the catalog may concern, so that the others cost nothing."""

from collections.abc import Iterable, Iterator
from typing import Any

import jwt

from trunkline_common.model.kinds.people import GroupSpec
from trunkline_common.model.resource import CONTAINERS, Ref, Scope
from trunkline_common.store.catalog import Catalog, Edit

from .context import RequestContext

Subject = str | Scope | tuple[Scope, str]
"""The id of a token, grant, job, user or app; a place; or a tenant and the slug of a server in it."""

# Admission reads none of these. A kind that this module does not name concerns its whole tenant or organization.
_NO_BEARING = {"asset", "pins", "package", "process", "connector", "apiWorkflow", "connection", "account", "relay"}


def subjects_of_visit(context: RequestContext) -> set[Subject]:
    """Every text in the token and its caller counts as an id, so that none which can be revoked is overlooked."""
    address = context.address
    tenant = Scope(address.org, address.tenant)
    claims = jwt.decode(context.token, options={"verify_signature": False})
    ids = _texts([claims, context.caller and context.caller.model_dump()])
    return {Scope(), Scope(address.org), tenant, (tenant, address.slug), *ids}


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def subjects_of_edit(catalog: Catalog, edit: Edit) -> Iterable[Subject]:
    ref = edit.ref
    place = ref.inside if ref.kind in CONTAINERS else ref.scope
    tenant = Scope(place.org, place.tenant)
    if edit.unreadable:
        return [tenant]
    if ref.kind in _NO_BEARING:
        return []
    if ref.kind in ("revocation", "jobStarter", "identity"):
        return [ref.name]
    if ref.kind in ("user", "app"):
        return [edit.old.uid] if edit.old else []
    if ref.kind == "server":
        return [(tenant, ref.name)]
    if ref.kind == "group":
        return _joined_or_left(catalog, edit)
    return [tenant]


def _joined_or_left(catalog: Catalog, edit: Edit) -> Iterator[str]:
    before, after = (
        side.spec.member_set if side and isinstance(side.spec, GroupSpec) else frozenset()
        for side in (edit.old, edit.new)
    )
    for principal in before ^ after:
        if user := catalog.peek(Ref("user", edit.ref.scope, principal.removeprefix("user:"))):
            yield user.uid
