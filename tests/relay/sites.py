"""A folder whose servers run on someone's own machines."""

import contextlib
import json
import sys
from pathlib import Path

from testbed.process import Process
from testbed.replica import TRUNKLINE
from tests.support.folder import Folder

SCRIPTED = {"command": sys.executable, "args": ["-S", str(Path(__file__).parents[1] / "runtime/scripted_server.py")]}


def scripted(*arguments, **entry):
    return SCRIPTED | {"args": [*SCRIPTED["args"], *arguments]} | entry


class Site(Folder):
    """The folder's own app only calls. The app `operator` runs runtimes and agents, which end with the context."""

    def __init__(self, deployment, home, **content):
        super().__init__(deployment, **content)
        self.home = home
        self.operator = f"operator-{self.tenant}"
        self.api_path = f"/orgs/{deployment.org}/tenants/{self.tenant}/folders/{self.key}"
        roles = {"Automation Developer": [f"app:{self.operator}"]}
        deployment.apply({"apps": {self.operator: deployment.app()}, **self.manifest(roles=roles)})
        self.cleanup = contextlib.ExitStack()
        self._started = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.cleanup.close()

    def start(self, *arguments, entry=None, env=None, prefix=(), app=None):
        """Start `trunkline` in a new folder, with `entry` in its mcp.json."""
        self._started += 1
        folder = self.home / f"{self.tenant}-{self._started}"
        folder.mkdir()
        (folder / "mcp.json").write_text(json.dumps({"servers": {"only": entry}}))
        settings = self.deployment.cli_env(app or self.operator, self.tenant) | {"TRUNKLINE_FOLDER_KEY": self.key}
        process = Process([*prefix, *TRUNKLINE, *arguments], folder / "output.log", settings | (env or {}), cwd=folder)
        return self.cleanup.enter_context(process)

    def run(self, slug, entry, *arguments, **options):
        return connected(self.start("run", slug, *arguments, entry=entry, **options))

    def declare_relay(self, *endpoints, name="lan", **fields):
        relay = {"endpoints": list(endpoints), "agents": [f"app:{self.operator}"]} | fields
        self.deployment.apply({"tenants": {self.tenant: {"relays": {name: relay}}}})

    def relay_to(self, slug, url, **fields):
        self.declare_relay(url)
        self.apply(servers={slug: {"type": "remote", "url": url, "relay": "lan", **fields}})

    def agent(self, *allow, **options):
        return connected(self.start("relay", "lan", *(f"--allow={url}" for url in allow), **options))


def connected(process, times=1):
    process.wait_for(lambda: process.log.count("Serving ") >= times, "a tunnel")
    return process


def refusal(process):
    """What a command that must fail said."""
    assert process.wait(90) == 1, process.log
    assert "Traceback" not in process.log, process.log
    return process.log
