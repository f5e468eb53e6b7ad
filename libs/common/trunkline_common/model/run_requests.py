"""What the proxy service, the jobs service, the relay and robots say to each other to run a process."""

from typing import Any

from pydantic import BaseModel

from .resource import Scope

RUN = "processes/run"
"""Its params are a `RunRequest`. Progress and log notifications come first, and then the result of a tool."""
START = "processes/start"
"""The same for an agentic process. It is answered once the run is stored."""

PERMISSIONS = ("Processes.View", "Jobs.Create")
JOB_KEY = "dev.trunkline/jobId"
"""In a result's `_meta`."""


class RunRequest(BaseModel):
    folder: Scope
    process: str
    arguments: dict[str, Any]
    run_id: str = ""


class RobotJob(BaseModel):
    """The params of `RUN` for a robot, which answers with an `output` or an `error`, and its command's `exitCode`."""

    id: str
    process: str
    package: str
    version: str
    entry: str
    arguments: dict[str, Any]


def robots_of(folder: Scope, process: str) -> str:
    """The group of the tunnels that take a process's jobs."""
    return f"robots:{folder}:{process.casefold()}"
