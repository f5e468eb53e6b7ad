"""`trunkline apply`: make an organization match a manifest."""

import os
from pathlib import Path
from typing import Annotated

import typer

from ..client import Api, ApiError
from ..main import CommandError
from ..manifest_file import faults_in, print_changes, read_text
from ..output import Format, FormatOption, emit


def apply(
    manifest: Annotated[Path | None, typer.Argument(help="The manifest; - is standard input.")] = None,
    file: Annotated[Path | None, typer.Option("--file", "-f", help="The same as the argument.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the difference and change nothing.")] = False,
    prune: Annotated[bool, typer.Option("--prune", help="Also delete what the manifest omits.")] = False,
    output: FormatOption = Format.table,
) -> None:
    """Make the organization match a manifest, all at once or not at all."""
    from trunkline_control.difference import Difference
    from trunkline_control.manifest.document import Document

    path = manifest or file
    if path is None or (manifest and file):
        raise CommandError("name one manifest: trunkline apply -f FILE")
    text = read_text(path)
    used: dict[str, str | None] = {}  # only the variables that the manifest names leave this machine
    with faults_in(path):
        Document(text, lambda name: used.setdefault(name, os.environ.get(name)))
    with Api() as api:
        try:
            body = {"manifest": text, "variables": used}
            reply = api.request("POST", "/apply", params={"dryRun": dry_run, "prune": prune}, json=body).json()
        except ApiError as error:
            if error.reason != "invalid":
                raise
            raise CommandError("\n".join(f"{path}: {line}" for line in str(error).splitlines())) from None
    if output is Format.table:
        print_changes([Difference.model_validate(change) for change in reply["changes"]], dry_run)
    else:
        emit(output, reply)


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Manage")(apply)
