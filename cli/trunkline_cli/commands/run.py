"""`trunkline run`: serve a server from this machine."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from ..client import Api, FolderOption
from ..errors import CommandError
from ..output import printable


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

    from trunkline_runtime import config

    from ..own_entry import choose
    from ..self_hosted import serve

    try:
        with file.open("rb") as opened:
            slug, entry = choose(opened.read(config.MAX_SIZE + 1), name)
    except OSError as error:
        raise CommandError(f"cannot read {file}: {error.strerror}") from None
    except config.ConfigError as error:
        raise CommandError(printable(str(error))) from None
    with Api() as api:
        key = api.folder(folder)["key"]
    with suppress(asyncio.CancelledError):  # stopped while it was starting
        uvloop.run(serve(api.credentials, key, slug, entry, file.resolve().parent, idle, max_processes))


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Servers behind a firewall")(run)
