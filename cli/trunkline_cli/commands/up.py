"""`trunkline up`: every service in one process."""

import os
from pathlib import Path
from typing import Annotated

import typer

from ..manifest_file import FileOption


def up(
    demo: Annotated[bool, typer.Option("--demo", help="Add an example server and show how to call it.")] = False,
    file: FileOption = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8080,
    admin_port: Annotated[int | None, typer.Option(min=0, max=65535, help="For /healthz, /readyz, /metrics.")] = None,
    data_dir: Annotated[
        Path, typer.Option(envvar="TRUNKLINE_DATA_DIR", help="Holds the database, the keys and the packages.")
    ] = Path(".trunkline"),
    no_sandbox: Annotated[
        bool, typer.Option("--no-sandbox", help="Run jobs as plain processes, which can read the keys.")
    ] = False,
) -> None:
    """Run the whole platform in this process, with no Kafka and no PostgreSQL."""
    import gc

    import uvloop

    os.environ.pop("TRUNKLINE_JOBS_SANDBOX_FILE", None)
    os.environ["TRUNKLINE_JOBS_SANDBOX"] = "off" if no_sandbox else "required"
    gc.disable()  # loading makes little garbage, and looking for it takes a tenth of the start
    from ..standalone import run

    uvloop.run(run(data_dir, host, port, admin_port, file, demo))


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Run the platform")(up)
