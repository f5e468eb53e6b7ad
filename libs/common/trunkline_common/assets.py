"""Putting a folder's assets in place of `%ASSETS/Name%`."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from .errors import Failure, Reason
from .keys import Keyring
from .resources.base import Problem, Scope, Tree
from .resources.kinds.assets import AssetSpec
from .resources.secrets import reveal

ASSET_MISSING = Reason("asset_missing", 502, "The server refers to an asset that its folder does not have.")
_REFERENCE = re.compile(r"%ASSETS/([^%]+)%", re.IGNORECASE)


class Resolved(NamedTuple):
    values: dict[str, str]
    secrets: set[str]
    """The secret texts that went into the values, to be blanked in logs."""


def missing_assets(
    values: Mapping[str, str], path: tuple[str | int, ...], folder: Scope, tree: Tree
) -> Iterator[Problem]:
    for key, value in values.items():
        for name in _REFERENCE.findall(value):
            if tree.get(AssetSpec, folder, name) is None:
                yield Problem((*path, key), f"the folder {folder.folder} has no asset named {name}")


def resolve_assets(values: Mapping[str, str], folder: Scope, tree: Tree, keys: Keyring) -> Resolved:
    secrets: set[str] = set()

    def text_of(reference: re.Match[str]) -> str:
        found = tree.get(AssetSpec, folder, reference[1])
        if found is None:
            raise Failure(ASSET_MISSING, f"The folder {folder.folder} has no asset named {reference[1]}.")
        asset = reveal(found, keys)
        if asset.credential:
            secrets.add(asset.credential.password)
            return f"{asset.credential.username}:{asset.credential.password}"
        if asset.secret is not None:
            secrets.add(asset.secret)
            return asset.secret
        if asset.boolean is not None:
            return str(asset.boolean).lower()
        return str(asset.integer if asset.text is None else asset.text)

    return Resolved({key: _REFERENCE.sub(text_of, value) for key, value in values.items()}, secrets)
