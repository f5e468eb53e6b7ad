"""Moving stored secrets to the first store key, so that the others can be dropped."""

from dataclasses import replace

from .catalog import Catalog
from .keys import Keyring
from .resources.secrets import seal, unseal


async def reseal(catalog: Catalog, keys: Keyring) -> int:
    """How many resources it changed. Raises `BrokenSeal`, and changes none, if a key is missing."""
    async with catalog.change() as change:
        for resource in catalog:
            if resource.sealed and not keys.is_current(resource.sealed):
                sealed = seal(resource.ref, resource.uid, unseal(resource, keys), keys)
                change.edits[resource.ref] = replace(resource, sealed=sealed, revision=change.revision)
    return len(change.edits)
