"""`trunkline robot`: run RPA workflows on this machine."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..client import Api, FolderOption
from ..output import printable

if TYPE_CHECKING:
    from trunkline_runtime.tunnel.frames import Welcome


def robot(
    folder: FolderOption = None,
    file: Annotated[
        Path, typer.Option("--file", "-f", help="The command for each process. They run in this file's folder.")
    ] = Path("robot.yaml"),
) -> None:
    """Take a folder's RPA jobs and run them on this machine, with no inbound port."""
    import uvloop

    from .. import tunnels
    from ..robot import Robot, read_workflows

    workflows = read_workflows(file)
    endpoint = Robot(workflows, file.resolve().parent)
    with Api() as api:
        place = {"tenant": api.credentials.tenant, "folder": api.folder(folder)["key"]}

    def connected(welcome: "Welcome") -> None:
        endpoint.max_message = welcome.max_message
        print(printable(f"Taking the jobs of {welcome.details['process']}"), flush=True)

    params = [place | {"process": name} for name in workflows]
    uvloop.run(tunnels.serve(api.credentials, "robot", params, endpoint, on_connect=connected))


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Servers behind a firewall")(robot)
