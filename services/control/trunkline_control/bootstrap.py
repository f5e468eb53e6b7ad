"""Applying a manifest straight to the store, before any service runs."""

from collections.abc import Mapping

from trunkline_common.catalog import Catalog
from trunkline_common.keys import Keyring
from trunkline_common.store.database import Store

from .audit.changes import audit_record
from .audit.store import record_directly
from .difference import Difference
from .operations import read_manifest
from .planner import carry_out


async def apply_manifest(store: Store, keys: Keyring, text: str, variables: Mapping[str, str]) -> list[Difference]:
    differences = await carry_out(Catalog(store, keys), None, read_manifest(text, variables.get))
    await record_directly(store, [audit_record(change, None) for change in differences])
    return differences
