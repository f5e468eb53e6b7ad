"""`trunkline can-i`: whether a call would be let through, and why."""

from typing import Annotated

import typer

from ..client import Api, FolderOption
from ..output import Format, FormatOption, emit
from ..servers import ServerArgument, server_address


def can_i(
    server: ServerArgument,
    tool: Annotated[str, typer.Argument(help="The tool's name.")],
    principal: Annotated[str | None, typer.Option("--as", help="Ask for user:NAME or app:NAME instead.")] = None,
    folder: FolderOption = None,
    output: FormatOption = Format.table,
) -> None:
    """Explain whether a tool may be called. The exit status is 1 unless it may."""
    with Api() as api:
        decision = api.get(f"{server_address(api, server, folder)}/can-i", tool=tool, principal=principal)
    if output is Format.table:
        print("yes" if decision["allowed"] else "no")
    rows = (
        [check["server"], check["control"], "pass" if check["passed"] else "FAIL", check["text"]]
        for check in decision["checks"]
    )
    emit(output, decision, ("server", "control", "result", "why"), rows)
    raise typer.Exit(0 if decision["allowed"] else 1)


def register(app: typer.Typer) -> None:
    app.command("can-i", rich_help_panel="Manage")(can_i)
