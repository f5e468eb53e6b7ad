import functools
from pathlib import Path

import pytest

from tests.jobs.hosting import Hosting
from trunkline_cli.projects.packing import pack

FUNCTIONS = ("add", "plan", "count", "depth", "misbehave", "nothing")
SECRET = "the-key-of-the-samples"
TASKS = {"extensions": {"io.modelcontextprotocol/tasks": {}}}


@functools.cache
def samples():
    return pack(Path(__file__).with_name("samples"))[1]


def tools_for(*processes):
    return {name: {"process": name} for name in processes}


def stocked(deployment):
    """A folder whose server `tools` has each sample function, and whose `long` has two of them as agentic processes."""
    folder = Hosting(deployment)
    folder.upload(samples()).raise_for_status()
    process = {"package": "samples", "env": {"API_KEY": SECRET}}
    agentic = {f"long-{name}": process | {"entry": name, "type": "agentic"} for name in ("count", "misbehave")}
    folder.apply(
        processes=dict.fromkeys(FUNCTIONS, process) | agentic,
        servers={
            "tools": {"type": "platform", "tools": tools_for(*FUNCTIONS)},
            "long": {"type": "platform", "tools": tools_for(*agentic)},
            "hasty": {"type": "platform", "tools": tools_for(*agentic), "wait": "10ms"},
        },
    )
    return folder


def another_app(folder, role, name):
    """The token of a new app with a role in the folder. The folder's own app keeps its role."""
    deployment, app = folder.deployment, f"{name}-{folder.tenant}"
    members = [f"app:{app}", *([f"app:{folder.app}"] if role == "Automation Developer" else [])]
    deployment.apply({"apps": {app: deployment.app()}, **folder.manifest(roles={role: members})})
    return deployment.token(app)


def job_id(reply):
    return reply.result["_meta"]["dev.trunkline/jobId"]


@pytest.fixture(scope="session")
def local(up):
    return stocked(up)


@pytest.fixture(scope="session")
def clustered(cluster):
    return stocked(cluster)


@pytest.fixture(params=["local", "clustered"])
def folder(request):
    return request.getfixturevalue(request.param)
