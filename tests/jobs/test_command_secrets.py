"""A command server gets its arguments and variables, and neither its log nor its replies give the secrets away."""

import json

import pytest

from testbed.cache import program
from testbed.deployment import Up
from testbed.wait import eventually

from .hosting import Hosting, value

SERVER = """
import json, os, sys
given = {"args": sys.argv[1:], "env": {name: os.environ[name] for name in ("PGPASS", "NOTE", "ASSET", "LEVEL")}}
parts = [sys.argv[3].partition("=")[2], sys.argv[4].split(":")[2].partition("@")[0]]
print(given, *parts, "the end", file=sys.stderr, flush=True)
for request in map(json.loads, sys.stdin):
    reply = {"error": {"code": -32601, "message": "unknown"}}
    if request["method"] == "initialize":
        about = {"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": {"name": "s", "version": "1"}}
        reply = {"result": about}
    elif request["method"] == "tools/call":
        text = json.dumps(given | {"backwards": given["args"][-1][::-1]})
        reply = {"result": {"content": [{"type": "text", "text": text}]}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""
COMMANDS = {"TRUNKLINE_JOBS_COMMANDS": "python3"}


def talkative(tag, last="/srv/shared-files"):
    dsn = f"postgresql://app:dsn-{tag}@db.test/shop"
    args = ["-c", SERVER, "--api-key", f"arg-{tag}", f"--token=joined-{tag}", dsn, last]
    env = {"PGPASS": f"env-{tag}", "NOTE": "good morning 1", "ASSET": "%ASSETS/Key%", "LEVEL": "verbose"}
    return {"type": "command", "command": "python3", "args": args, "env": env}


async def last_log(folder):
    return await folder.log_with((await eventually(folder.jobs, "a job"))[0]["id"], "the end")


@pytest.fixture(scope="module")
def python_up():
    program("bwrap", "install bubblewrap")
    with Up(env=COMMANDS) as up:
        yield up


async def test_secrets_reach_the_process_and_neither_the_caller_nor_the_log(python_up, tag):
    content = {"assets": {"Key": {"secret": f"asset {tag}"}}, "servers": {"app": talkative(tag, "--x=%ASSETS/Key%")}}
    with Hosting(python_up, "Automation User", **content) as folder:
        async with folder.client("app") as client:
            given = await value(client, "any")
            log = await last_log(folder)
    assert given.pop("backwards")[::-1] == f"--x=asset {tag}"
    assert tag not in json.dumps(given) + log + python_up.logs()
    assert given["env"] == {"PGPASS": "********", "NOTE": "good morning 1", "ASSET": "********", "LEVEL": "verbose"}
    assert ("--api-key" in log, "verbose" in log, "good morning" in log) == (True, True, False)
    assert tag.encode() not in b"".join(file.read_bytes() for file in python_up.data_dir.glob("trunkline.db*"))


async def test_an_ordinary_argument_stays_in_replies(python_up, tag):
    with Hosting(python_up, assets={"Key": {"text": "x"}}, servers={"app": talkative(tag)}) as folder:
        async with folder.client("app") as client:
            assert (await value(client, "any"))["args"][-1] == "/srv/shared-files"
