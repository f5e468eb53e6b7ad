"""Installed outside the checkout, `trunkline up --demo` serves the official client."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from testbed.cache import program
from testbed.ports import free_port
from testbed.process import Process, clean_environment
from tests.support.official import official_client

ROOT = Path(__file__).parents[2]
UV = (sys.executable, "-m", "uv", "--quiet")


def _run(*command, cwd):
    return subprocess.run(command, cwd=cwd, env=clean_environment(), check=True, stdout=subprocess.PIPE).stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the working tree as it is now, without what git ignores."""
    git, copy = program("git", "install git"), tmp_path_factory.mktemp("repository")
    for name in (
        _run(git, "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).decode().split("\0")
    ):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    for step in (("init", "--quiet"), ("add", "."), (*identity, "commit", "--quiet", "--no-verify", "-m", "Snapshot")):
        _run(git, *step, cwd=copy)
    return copy


def _wheel(repository, folder):
    _run(*UV, "build", "--wheel", "--out-dir", folder / "dist", cwd=repository)
    [wheel] = (folder / "dist").glob("*.whl")
    return wheel


def _git_url(repository, folder):
    return f"git+{repository.as_uri()}"


@pytest.mark.parametrize("source", [_wheel, _git_url], ids=["wheel", "git"])
async def test_the_installed_demo_serves_the_official_client(repository, tmp_path, source):
    _run(*UV, "venv", "--python", sys.executable, "env", cwd=tmp_path)
    _run(*UV, "pip", "install", "--python", "env/bin/python", source(repository, tmp_path), cwd=tmp_path)
    command = [tmp_path / "env/bin/trunkline", "up", "--demo", "--port", free_port()]
    with Process(command, tmp_path / "up.log", {"PYTHONPATH": ""}, cwd=tmp_path) as up:
        up.wait_for(lambda: re.search(r"Bearer [\w.-]+\W", up.log), "the demo's token")
        url = re.search(r"http://\S+/agenthub_/mcp/[\w/-]+", up.log)[0]
        token = re.search(r"Bearer ([\w.-]+)", up.log)[1]
        async with official_client(url, token) as client:
            assert (await client.call_tool("echo", {"text": "installed"})).content[0].text == "installed"
        assert up.stop() == 0
