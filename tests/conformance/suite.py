"""The official conformance suite and the Python SDK's server for it, both taken from their registries."""

import contextlib
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from collections import Counter
from pathlib import Path

from testbed.cache import cached, download, virtualenv
from testbed.node import node, npm_packages
from testbed.ports import free_port, is_listening
from testbed.process import Process

SDK = "2.3.0"
SUITE = "@modelcontextprotocol/conformance"
SUITE_VERSION = "0.2.0-alpha.12"
REVISIONS = {"2026-07-28": (40, 152), "2025-11-25": (33, 84), "2025-06-18": (27, 56)}
"""The scenarios and checks that the fixture passes when called directly."""
OPTIONAL = {"server-sse-streams-functional", "server-sse-disconnect-resume"}
"""What a server may do, the fixture does before 2026-07-28, and the gateway does not: stream a quick reply, and hang
up in mid-call."""


def _fixture_python():
    return virtualenv(f"mcp-{SDK}", f"mcp=={SDK}", "click", "pip")


def fixture_source():
    """The folder that holds the package `mcp_everything_server`. Only the SDK's source distribution has it."""

    def fill(folder):
        options = ("--no-deps", "--no-binary", "mcp", "--dest", folder)
        download("the MCP SDK's source", _fixture_python(), "-m", "pip", "download", *options, f"mcp=={SDK}")
        with tarfile.open(folder / f"mcp-{SDK}.tar.gz") as archive:
            archive.extractall(folder, filter="data")

    return cached(f"mcp-{SDK}-source", fill) / f"mcp-{SDK}/examples/servers/everything-server"


def fixture_stdio():
    """The fixture as a stdio server: `command`, `args` and `env`."""
    return {
        "command": str(_fixture_python()),
        "args": ["-c", "from mcp_everything_server.server import mcp; mcp.run('stdio')"],
        "env": {"PYTHONPATH": str(fixture_source())},
    }


@contextlib.contextmanager
def fixture_http():
    """Runs the fixture over HTTP and yields its URL."""
    port = free_port()
    command = [_fixture_python(), "-m", "mcp_everything_server", "--port", port]
    with (
        tempfile.TemporaryDirectory() as folder,
        Process(command, Path(folder, "fixture.log"), {"PYTHONPATH": str(fixture_source())}) as server,
    ):
        server.wait_for(lambda: is_listening(port))
        yield f"http://127.0.0.1:{port}/mcp"


def suite_command():
    return [str(node()), str(npm_packages(f"{SUITE}@{SUITE_VERSION}") / SUITE / "dist/index.js")]


def run_suite(url, token, revision):
    """Every server scenario of a revision. Returns each scenario's checks."""
    program, script = suite_command()
    preload = ["--import", Path(__file__).with_name("bearer.mjs")] if token else []
    with tempfile.TemporaryDirectory() as results:
        options = ["--url", url, "--suite", "all", "--spec-version", revision, "-o", results]
        done = subprocess.run(
            [program, *preload, script, "server", *options],
            env=os.environ | {"CONFORMANCE_TOKEN": token or ""},
            capture_output=True,
            text=True,
            timeout=280,
            check=False,
        )
        sys.stderr.write(done.stderr[-3000:])
        return {path.parent.name: json.loads(path.read_text()) for path in Path(results).glob("*/checks.json")}


def assert_conforms(url, token, revision):
    """Passes if a server scores what the fixture scores directly."""
    scenarios = run_suite(url, token, revision)
    checks = [check | {"scenario": name} for name, checks in scenarios.items() for check in checks]
    failures = [
        f"{check['scenario']} {check['id']}: {check.get('errorMessage')}"
        for check in checks
        if check["status"] == "FAILURE"
    ]
    assert not failures, "\n".join(failures)
    optional = OPTIONAL if revision < "2026-07-28" else ()
    waived = [check for check in checks if check["id"] in optional and check["status"] == "INFO"]
    statuses = Counter("SUCCESS" if check in waived else check["status"] for check in checks)
    others = [(check["id"], check["status"]) for check in checks if check["status"] not in ("SUCCESS", "INFO")]
    assert (len(scenarios), statuses["SUCCESS"]) == REVISIONS[revision], (len(scenarios), statuses, others)
