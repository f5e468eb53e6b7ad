"""The processes of `trunkline run`: who gets them, and that none outlives it."""

import signal

import psutil

from testbed.wait import eventually
from tests.jobs.hosting import processes_with, value
from tests.support.checks import assert_failure

from .sites import scripted


async def test_a_second_caller_gets_the_place_of_an_idle_process(site):
    site.apply(roles={"Automation User": [f"app:{site.app}", "app:root"]})
    site.run("tools", scripted(), "--max-processes=2")
    async with site.client("tools") as idlest, site.client("tools") as kept:
        async with site.client("tools", token=site.deployment.token()) as other:
            assert await value(other, "echo", {"text": "in"}) == await value(kept, "echo", {"text": "in"}) == "in"
        assert_failure(await idlest.call("echo"), "session_not_found", status=404)


async def test_what_a_server_started_ends_when_the_runtime_is_killed(site, tag):
    """Like a server that speaks HTTP, the grandchild does not notice that the runtime's pipes have closed."""
    runtime = site.run("tools", scripted("--tag", tag))
    async with site.client("tools") as client:
        await client.call("grandchild")
    started = processes_with(tag)
    try:
        assert len(started) == 2
        psutil.Process(runtime.pid).send_signal(signal.SIGKILL)
        await eventually(lambda: not processes_with(tag), "the server's processes to end")
    finally:
        for process in started:
            if process.is_running():
                process.kill()
