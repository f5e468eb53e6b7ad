"""RPA workflows, which run on robots."""

import asyncio
import json
import sys

import psutil
import pytest
import yaml

from testbed.wait import eventually
from tests.jobs.hosting import Hosting
from tests.support.mcp_client import MODERN

from .conftest import job_id, tools_for
from .robots import robot

PROCESSES = ("first", "second", "elsewhere")
WORKFLOW = """
import json, os, pathlib, psutil, sys, time
order = json.load(sys.stdin)
print("opening the window", file=sys.stderr)
print("progress 1/2", os.getpid(), file=sys.stderr, flush=True)
busy = pathlib.Path(f"busy-{os.getppid()}")
overlapped = busy.exists() and psutil.pid_exists(int(busy.read_text()))
busy.write_text(str(os.getpid()))
time.sleep(order.get("sleep", 0))
print("A banner")
print(order.get("print") or json.dumps({"argv": sys.argv[1:], "env": dict(os.environ), "overlapped": overlapped}))
sys.exit(order.get("status", 0))
"""


@pytest.fixture(scope="module")
def office(up):
    folder = Hosting(up)
    entries = [{"filePath": "Main.xaml", "input": {"type": "object"}}]
    folder.publish({"entry-points.json": "\ufeff" + json.dumps({"entryPoints": entries})})
    folder.apply(
        processes={name: {"package": "app", "env": {"FROM_PLATFORM": "1"}} for name in PROCESSES},
        servers={"tools": {"type": "platform", "tools": tools_for(*PROCESSES)}},
    )
    return folder


def robot_file(place, *processes):
    place.joinpath("workflow.py").write_text(WORKFLOW)
    workflow = {"command": [sys.executable, "workflow.py", "{arguments}"], "env": {"SCREEN": 2}}
    place.joinpath("robot.yaml").write_text(yaml.safe_dump({"processes": {name: dict(workflow) for name in processes}}))
    return place / "robot.yaml"


def robot_of(folder, place, *processes):
    env = folder.deployment.cli_env(folder.app, folder.tenant) | {"TRUNKLINE_FOLDER_KEY": folder.key}
    return robot(robot_file(place, *processes), env)


@pytest.fixture(scope="module")
def desk(office, tmp_path_factory):
    with robot_of(office, tmp_path_factory.mktemp("desk"), "first", "SECOND"):
        yield office


async def running(client, tool):
    """A call that has started, and the process of its command."""
    reply = await client.call(tool, {"sleep": 600}, meta={"progressToken": 1}, stream=True)
    return reply, psutil.Process(int((await reply.next_message())["params"]["message"]))


async def test_a_robot_runs_its_own_command_with_the_arguments_as_data(desk, version):
    arguments = {"text": '$(id); `id` "quoted"\n--flag \0 é'}
    async with desk.client("tools", version) as client:
        reply = await client.call("first", arguments, meta={"progressToken": 1})
    seen = reply.result["structuredContent"]
    assert list(map(json.loads, seen["argv"])) == [arguments]
    told = {"SCREEN": "2", "TRUNKLINE_ENTRY": "Main.xaml", "TRUNKLINE_JOB_KEY": job_id(reply)}
    assert told.items() <= seen["env"].items() and not seen["env"].keys() & {"TRUNKLINE_CLIENT_SECRET", "FROM_PLATFORM"}
    assert (reply.messages[-2]["params"]["progress"], reply.messages[-2]["params"]["total"]) == (1, 2)
    assert (await desk.ended(job_id(reply)))["exitCode"] == 0
    await desk.log_with(job_id(reply), "opening the window")


async def test_a_robot_runs_one_job_at_a_time(desk):
    async with desk.client("tools", MODERN) as client:
        replies = await asyncio.gather(*(client.call(name, {"sleep": 0.2}) for name in ("first", "second", "first")))
    assert [reply.result["structuredContent"]["overlapped"] for reply in replies] == [False] * 3


@pytest.mark.parametrize(("order", "complaint"), [({"status": 4}, "status 4"), ({"print": "[]"}, "a JSON object")])
async def test_a_failed_workflow_is_a_tool_error(desk, order, complaint):
    async with desk.client("tools") as client:
        reply = await client.call("second", order)
    assert reply.result["isError"] and complaint in reply.text


async def test_cancelling_ends_the_command(desk):
    async with desk.client("tools", MODERN) as client:
        reply, command = await running(client, "first")
        reply.close()
        await eventually(lambda: not command.is_running(), "the command to end")


async def test_a_job_goes_only_to_a_robot_that_has_its_process_and_fails_with_it(desk, tmp_path):
    async with desk.client("tools", MODERN) as client:
        refused = await client.call("elsewhere")
        with robot_of(desk, tmp_path, "elsewhere") as other:
            reply, command = await running(client, "elsewhere")
            assert command.ppid() == other.pid
            other.kill()
            await reply.read()
    assert (refused.reason, refused.outcome) == ("not_connected", "not_started")
    assert (reply.reason, reply.outcome) == ("tunnel_lost", "unknown")
    assert (await desk.ended(reply.error["data"]["jobId"]))["ending"] == "lost"


def test_a_robot_is_told_why_it_cannot_start(office, up, tmp_path):
    def complaint(folder):
        done = folder.cli("robot", cwd=tmp_path, check=False)
        assert done.returncode == 1
        return done.stderr

    robot_file(tmp_path, "first", "misspelt")
    assert "no process named misspelt" in complaint(office)
    assert "Runtimes.Create" in complaint(Hosting(up, "Automation User"))
    tmp_path.joinpath("robot.yaml").write_text("processes: {first: {command: run it}}")
    assert "processes.first.command" in complaint(office)
