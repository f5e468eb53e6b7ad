"""A caller chooses the tool name in an audit event, and must not steer an administrator's terminal with it."""

import contextlib
import os
import pty
import subprocess

from testbed.process import clean_environment
from testbed.wait import wait_until
from tests.support.mcp_client import LEGACY

RETITLE = "\x1b]0;title\x07"


def on_a_terminal(deployment, *arguments):
    screen, terminal = pty.openpty()
    env, shown = clean_environment() | deployment.cli_env(), b""
    with subprocess.Popen(
        [*deployment.program, *arguments], env=env, cwd=deployment.folder, stdout=terminal
    ) as command:
        os.close(terminal)
        with open(screen, "rb", buffering=0) as output, contextlib.suppress(OSError):  # Linux ends it with EIO
            while chunk := output.read(4096):
                shown += chunk
    assert command.returncode == 0
    return shown.decode()


async def test_csv_shows_control_characters_as_escapes_on_a_terminal_and_keeps_them_in_a_file(up, local, upstream):
    local.serve(mock=upstream.spec)
    async with local.client("mock", LEGACY) as client:
        await client.call(f"tool{RETITLE}")
    export = ("audit", "--tenant", local.tenant, "--action", "tools/call", "-o", "csv")
    wait_until(lambda: f"tool{RETITLE}" in up.cli(*export).stdout, "the call's audit event")
    shown = on_a_terminal(up, *export)
    assert r"tool\x1b]0;title\x07" in shown and "\x1b" not in shown
