"""`trunkline run`: serve a server from this machine."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from ..client import Api, FolderOption
from ..main import CommandError


def run(
    name: Annotated[str | None, typer.Argument(help="The server in mcp.json, and its slug.")] = None,
    folder: FolderOption = None,
    file: Annotated[Path, typer.Option("--file", "-f", help="The server runs in this file's folder.")] = Path(
        "mcp.json"
    ),
    idle: Annotated[int, typer.Option(min=1, help="Seconds after which an unused process ends.")] = 1800,
    max_processes: Annotated[int, typer.Option(min=1, help="A stdio server has one for each session.")] = 200,
) -> None:
    """Serve a server of mcp.json from this machine, with no inbound port."""
    import asyncio

    import uvloop

    from trunkline_common.resources.kinds.servers import ServerSpec
    from trunkline_runtime import config

    from ..self_hosted import serve

    try:
        with file.open("rb") as opened:
            servers = config.read_servers(opened.read(config.MAX_SIZE + 1))
        entry = config.pick_server(servers, name)
    except OSError as error:
        raise CommandError(f"cannot read {file}: {error.strerror}") from None
    except config.ConfigError as error:
        raise CommandError(str(error)) from None
    slug = (name or next(iter(servers))).lower()
    if not re.fullmatch(ServerSpec.kind.name_pattern, slug):
        raise CommandError(f"{slug!r} cannot be a slug, which is {ServerSpec.kind.name_rule}")
    with Api() as api:
        key = api.folder(folder)["key"]
    with suppress(asyncio.CancelledError):  # stopped while it was starting
        uvloop.run(serve(api.credentials, key, slug, entry, file.resolve().parent, idle, max_processes))


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Servers behind a firewall")(run)
