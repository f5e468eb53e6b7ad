"""A function as a platform server's tool: the time of one call, which starts and ends a sandboxed job."""

import statistics
import time

import uvloop

from testbed.deployment import Up

from .. import subjects
from ..load import Session, Target, WrongReply
from ..run import Bench

_PROJECT = {
    "pyproject.toml": '[project]\nname = "echo"\nversion = "1"\n[tool.trunkline.functions]\necho = "main.py:echo"\n',
    "main.py": "def echo(text: str) -> str:\n    return text\n",
}


async def _milliseconds(target: Target, count: int) -> list[float]:
    session, times = await Session.open(target), []
    for _ in range(count):
        began = time.perf_counter()
        result = await session.request("tools/call", {"name": target.tool, "arguments": {"text": "hello"}})
        times.append(1000 * (time.perf_counter() - began))
        if result.get("structuredContent") != {"result": "hello"}:
            raise WrongReply(f"the function answered {str(result)[:500]}")
    session.close()
    return times


def run(bench: Bench) -> None:
    project = bench.folder / "function"
    project.mkdir()
    for name, text in _PROJECT.items():
        (project / name).write_text(text)
    server = {"type": "platform", "tools": {"echo": {"process": "echo"}}}
    manifest = subjects.manifest_for(server, processes={"echo": {"package": "echo"}})
    with Up(manifest) as up:
        up.cli("publish", project, "--tenant")
        first, *later = uvloop.run(_milliseconds(subjects.subject_of(up).target, 4 if bench.quick else 50))
    rows = [("the first, which installs", first), ("later ones (median)", statistics.median(later))]
    bench.table(["Calls of a function", "ms"], rows)
