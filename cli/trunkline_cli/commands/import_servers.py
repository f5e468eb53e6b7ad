"""`trunkline import`."""

import os
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

import typer

from ..api.client import ApiClient, ApiError, FolderOption
from ..errors import CommandError
from ..output import printable


def import_(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="An editor's mcp.json.")],
    folder: FolderOption = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Update servers that have the same slug; their controls stay.")
    ] = False,
    allow: Annotated[list[str] | None, typer.Option(help="A command to accept besides npx and uvx.")] = None,
) -> None:
    """Make a command or remote server of each entry of an mcp.json."""
    from trunkline_common.model.kinds.hosted import DEFAULT_COMMANDS
    from trunkline_runtime.config import ConfigError, read_entry, split_entries

    from ..mcp_json import server_spec, slug_of

    try:
        entries = split_entries(file.read_bytes())
    except (ConfigError, OSError) as error:
        raise CommandError(printable(str(error))) from None
    imported: set[str] = set()
    with ApiClient() as api:
        servers = f"{api.folder_path(folder)}/servers"
        for name, fields in entries.items():
            try:
                if not (slug := slug_of(name)) or slug in imported:
                    raise ConfigError("its name gives no slug of its own; rename it")
                spec = server_spec(read_entry(name, fields), [*DEFAULT_COMMANDS, *(allow or [])], os.environ)
                old = api.spec_at(f"{servers}/{slug}") if replace else None
                if old and "connection" in old and _origin(old) != _origin(spec):
                    raise ConfigError(f"it would send the tokens of the connection {old['connection']} to another host")
                spec = (old or {}) | spec  # an mcp.json has no rules, quota or limits, so it must not remove them
                headers = {} if old else {"if-none-match": "*"}
                url = api.request("PUT", f"{servers}/{slug}", json=spec, headers=headers).json()["url"]
            except (ConfigError, ApiError) as error:
                exists = isinstance(error, ApiError) and error.status == 409 and not replace
                print(printable(f"skipped {name}: {f'{slug} exists; pass --replace' if exists else error}"))
            else:
                imported.add(slug)
                print(f"imported {slug}: {url}")
    if len(imported) < len(entries):
        raise CommandError(f"{len(entries) - len(imported)} of {len(entries)} servers were not imported")


def _origin(spec: dict[str, Any]) -> tuple[str, str]:
    return urlsplit(str(spec.get("url", "")))[:2]
