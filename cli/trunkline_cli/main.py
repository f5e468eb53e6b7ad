"""Assembles the command line from the modules in `commands`."""

import importlib
import pkgutil
import sys
from importlib.metadata import version
from io import TextIOWrapper
from typing import Annotated, cast

import typer

from trunkline_common.base.errors import SettingsError

from . import commands
from .errors import CommandError as CommandError
from .options import refuse_repeated_options


def _show_version(asked: bool) -> None:
    if asked:
        print(f"trunkline {version('trunkline')}")
        raise typer.Exit


def build_app() -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

    @app.callback()
    def trunkline(
        _version: Annotated[
            bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
        ] = False,
    ) -> None:
        """An MCP gateway for platform teams."""

    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}").register(app)
    refuse_repeated_options(app)
    return app


def main() -> None:
    # Names and descriptions may hold any character, and a server's text even half of a surrogate pair.
    cast(TextIOWrapper, sys.stdout).reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        build_app()(prog_name="trunkline")
    except (CommandError, SettingsError) as error:
        sys.exit(f"error: {error}")
