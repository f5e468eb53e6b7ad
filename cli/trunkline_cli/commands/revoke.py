"""`trunkline revoke`: end all that a user or an app holds."""

from typing import Annotated

import typer

from ..client import Api, segment
from ..errors import CommandError


def revoke(
    user: Annotated[str | None, typer.Option(help="A user's name.")] = None,
    app: Annotated[str | None, typer.Option(help="An external app's name or client id.")] = None,
) -> None:
    """End every token, grant and sign-in of a user or an app. It does not stop them from getting new ones."""
    name = user or app
    if not name or (user and app):
        raise CommandError("give either --user or --app")
    kind = "user" if user else "app"
    with Api() as api:
        api.request("POST", f"{api.org_path}/{kind}s/{segment(name.removeprefix(f'{kind}:'))}/revoke")
    print(f"Revoked all that the {kind} {name} held.")


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Access")(revoke)
