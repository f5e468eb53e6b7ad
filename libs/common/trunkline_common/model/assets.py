"""Replaces `%ASSETS/Name%` with the values of a folder's assets."""

import functools
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from pydantic import DirectoryPath, Field

from ..base.errors import Reason, Refusal
from ..base.keys import Keyring
from ..base.secret_texts import REFERENCE, evident_secrets, possible_secrets, query_values
from ..base.settings import EnvSettings
from .kinds.assets import AssetSpec
from .kinds.http_fields import CONTROL_CHARACTER
from .resource import Scope, Tree
from .secrets import reveal

ASSET_MISSING = Reason("asset_missing", 502, "The server refers to an asset that its folder does not have.")
BAD_HEADER = Reason("header_invalid", 502, "An asset in one of the server's headers holds a line break.")
ASSET_UNREADABLE = Reason("asset_unreadable", 502, "The file of a `mounted` asset is missing, too large or not text.")
_MAX_FILE_BYTES = 64 * 2**10


class AssetSettings(EnvSettings):
    assets_dir: DirectoryPath | None = Field(
        None, description="Holds a folder for each organization, with the files of its `mounted` assets."
    )


class Resolved(NamedTuple):
    values: dict[str, str]
    secrets: set[str]
    """The secret texts that went into the values, to be masked in logs and replies."""


def uses_mounted(values: Iterable[str], folder: Scope, tree: Tree) -> bool:
    """Whether the values can change while the catalog does not, so that they must be resolved at each use."""
    assets = (tree.get(AssetSpec, folder, name) for value in values for name in REFERENCE.findall(value))
    return any(asset and asset.spec.mounted for asset in assets)


@functools.cache
def _mount_point() -> Path | None:
    return AssetSettings.load().assets_dir


def _read_mounted(org: str, name: str) -> str:
    root = _mount_point()
    if root is None:
        raise Refusal(ASSET_UNREADABLE, f"The mounted asset file {name} needs TRUNKLINE_ASSETS_DIR, which is not set.")
    try:
        with (root / org / name).open("rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
        if len(content) <= _MAX_FILE_BYTES:
            return content.decode("utf-8-sig").rstrip("\r\n")
        why = "it is larger than 64 KiB"
    except OSError as error:
        why = str(error.strerror).lower()
    except UnicodeError:
        why = "it is not UTF-8 text"
    raise Refusal(ASSET_UNREADABLE, f"The mounted asset file {org}/{name} cannot be used: {why}.")


def resolve_assets(values: Mapping[str, str], folder: Scope, tree: Tree, keys: Keyring) -> Resolved:
    secrets: set[str] = set()

    def text_of(reference: re.Match[str]) -> str:
        found = tree.get(AssetSpec, folder, reference[1])
        if found is None:
            raise Refusal(ASSET_MISSING, f"The folder {folder.folder} has no asset named {reference[1]}.")
        asset = reveal(found, keys)
        if asset.mounted:
            secrets.add(text := _read_mounted(folder.org, asset.mounted))
            return text
        if asset.credential:
            secrets.add(asset.credential.password)
            return f"{asset.credential.username}:{asset.credential.password}"
        if asset.secret is not None:
            secrets.add(asset.secret)
            return asset.secret
        return next(str(value) for value in (asset.text, asset.integer, asset.boolean) if value is not None)

    return Resolved({key: REFERENCE.sub(text_of, value) for key, value in values.items()}, secrets)


def resolve_headers(declared: Mapping[str, str], folder: Scope, tree: Tree, keys: Keyring) -> Resolved:
    """Headers ready to send, with their names in lower case."""
    values, from_assets = resolve_assets(declared, folder, tree, keys)
    secrets = set(from_assets)
    for name, value in values.items():
        if CONTROL_CHARACTER.search(value.strip()):
            raise Refusal(BAD_HEADER, f"The header {name} holds a line break or another control character.")
        rest = functools.reduce(lambda text, secret: text.replace(secret, ""), from_assets, value)
        secrets |= evident_secrets(name, rest) | possible_secrets(declared[name])
    return Resolved({name.lower(): value.strip() for name, value in values.items()}, secrets)


def resolve_url(declared: str, folder: Scope, tree: Tree, keys: Keyring) -> tuple[str, set[str]]:
    """The URL with its assets percent-encoded, so that they stay text, and the secrets that are in it."""
    texts, secrets = resolve_assets({found[0]: found[0] for found in REFERENCE.finditer(declared)}, folder, tree, keys)
    url = REFERENCE.sub(lambda found: quote(texts[found[0]], safe=""), declared)
    secrets.update(text for name, value in query_values(url) for text in evident_secrets(name, value))
    secrets.update(text for _, value in query_values(declared) for text in possible_secrets(value))
    return url, secrets
