"""The deliberate ways to deal with a stored row that cannot be read."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from trunkline_common.base.keys import BrokenSeal, Keyring
from trunkline_common.model import secrets
from trunkline_common.model.kinds.upgrades import UPGRADE
from trunkline_common.model.resource import CONTAINERS, Ref, Resource, Scope, Spec, kinds, parse
from trunkline_common.model.unreadable import Unreadable
from trunkline_common.protocol.audit import OPERATOR, AuditData, AuditEvent, new_event
from trunkline_common.store import resources as stored
from trunkline_common.store.catalog import Catalog


class CannotRepair(Exception):
    pass


def row_named(catalog: Catalog, name: str) -> Unreadable:
    """`name` is the text of a `Ref`."""
    for row in catalog.unreadable:
        if str(row.ref) == name:
            return row
    raise CannotRepair(f"there is no unreadable row {name!r}")


async def replace_row(catalog: Catalog, keys: Keyring, name: str, document: Mapping[str, Any]) -> None:
    """The resource keeps its uid, so its tokens and pins still fit it, and each secret that `document` masks."""
    async with catalog.change() as change:
        row = row_named(catalog, name)
        if row.ref.kind not in kinds():
            raise CannotRepair("its kind is unknown to this version, so it can only be deleted")
        try:
            spec = parse(row.ref.kind, document)
        except ValueError as error:
            raise CannotRepair(f"the new spec cannot be read either: {stored.explain(error)}") from None
        given = Resource(row.ref, row.uid, spec, row.sealed, change.revision)
        try:
            masked, values = secrets.split(spec, _secrets_that_open(given, keys), catalog.has(UPGRADE))
        except secrets.NothingToKeep as error:
            raise CannotRepair(f"{'.'.join(map(str, error.path))} needs its value: no stored one opens") from None
        sealed = secrets.seal(row.ref, row.uid, values, keys)
        change.edits[row.ref] = replace(given, spec=parse(row.ref.kind, masked), sealed=sealed)
        change.record(*_events(row.ref, "repair"))


def _secrets_that_open(resource: Resource[Spec], keys: Keyring) -> dict[secrets.Path, str]:
    try:
        return secrets.unseal(resource, keys)
    except BrokenSeal:
        return {}


async def delete_row(catalog: Catalog, name: str) -> None:
    """An organization, tenant or folder takes all that it holds with it."""
    async with catalog.change() as change:
        ref = row_named(catalog, name).ref
        gone = [ref]
        if ref.kind in CONTAINERS:
            gone += (item.ref for item in catalog.within(ref.inside))
            gone += (row.ref for row in catalog.unreadable if ref.inside.contains(row.ref.scope))
        change.edits.update(dict.fromkeys(gone))
        change.record(*(event for each in gone for event in _events(each, "delete")))


def _events(ref: Ref, action: str) -> list[AuditEvent]:
    """None for a row of the platform's, since each trail is an organization's."""
    place = ref.inside if ref.kind in CONTAINERS else ref.scope
    data = AuditData(**place._asdict(), principal=OPERATOR, action=action, target=f"{ref.kind} {ref.name}")
    return [new_event("control", "trunkline.change", data)] if place != Scope() else []
