"""A process does not outlive a background loop that it depends on."""

import asyncio
import subprocess
import sys

import pytest

from testbed.process import clean_environment
from trunkline_common.base.loops import Loops

UP_WITH_A_FAULT = """
import runpy
from trunkline_common.bus import presence
from trunkline_common.store import catalog

async def fail(self):
    raise KeyError("a fault")

{method} = fail
runpy.run_module("trunkline_cli", run_name="__main__")
"""


@pytest.mark.parametrize(
    ("name", "method"), [("presence", "presence.Presence.run"), ("catalog", "catalog.Catalog.follow")]
)
@pytest.mark.needs_server
def test_a_dead_loop_ends_the_process_with_its_cause(tmp_path, name, method):
    script = UP_WITH_A_FAULT.format(method=method)
    command = [sys.executable, "-c", script, "up", "--port", "0", "--data-dir", tmp_path / "data"]
    done = subprocess.run(command, env=clean_environment(), capture_output=True, text=True, timeout=60, check=False)
    assert done.returncode == 1
    assert f"stopped because the {name} loop ended with KeyError" in done.stderr


async def test_a_loop_is_dead_however_it_ends_unless_it_was_told_to():
    async def cause_after(end):
        loops, awaited = Loops(), asyncio.Future()
        task = loops.watch("test", asyncio.create_task(asyncio.wait_for(awaited, None)))
        await asyncio.sleep(0)
        end(task, awaited)
        await asyncio.wait([task])
        return loops.cause

    assert await cause_after(lambda task, _: task.cancel()) == ""
    assert await cause_after(lambda _, awaited: awaited.set_result(None)) == "the test loop ended"
    assert await cause_after(lambda _, awaited: awaited.cancel()) == "the test loop ended with CancelledError"
