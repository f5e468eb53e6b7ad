"""Command servers: calls through a sandboxed job, the time to open a session, and what an idle one costs."""

import contextlib
import statistics
import sys
import time
from collections.abc import Iterator

import psutil
import uvloop

from testbed.deployment import Up
from testbed.node import node, npm_packages
from testbed.ports import free_port
from testbed.wait import eventually

from .. import subjects
from ..load import Session, open_sessions
from ..measure import compare, warm_up
from ..run import Bench

MCP_PROXY = "6.7.19"
UP, PROXY = "trunkline up, a sandbox per session", f"mcp-proxy {MCP_PROXY}, one shared child"
EVERYTHING = {"type": "command", "command": "npx", "args": ["-y", "@modelcontextprotocol/server-everything"]}
ECHO = {"type": "command", "command": sys.executable, "args": [subjects.ECHO[1], "stdio"]}
_ECHO_SETTINGS = {
    "TRUNKLINE_JOBS_COMMANDS": sys.executable,
    "TRUNKLINE_JOBS_VISIBLE": f"{sys.prefix},{subjects.ECHO[1]}",
}


@contextlib.contextmanager
def _mcp_proxy(bench: Bench) -> Iterator[subjects.Subject]:
    """It takes its key in a header of its own, so here it checks none."""
    script, port = npm_packages(f"mcp-proxy@{MCP_PROXY}") / ".bin/mcp-proxy", free_port()
    options = ["--host", "127.0.0.1", "--port", str(port), "--server", "stream", "--no-eventStore"]
    with subjects.listening(bench, [node(), script, *options, "--", *subjects.ECHO, "stdio"], port) as subject:
        uvloop.run(warm_up(subject.target, 2 * bench.seconds))  # Node takes thousands of calls to reach its speed
        yield subject


async def _opening_ms(up: Up, count: int) -> float:
    """From connecting to the end of the handshake, with the package installed and the machine at rest."""
    target, times = subjects.subject_of(up).target, []
    for _ in range(1 + count):
        await eventually(lambda: _at_rest(up.process.pid), "every job to have started", 300)
        began = time.perf_counter()
        session = await Session.open(target)
        times.append(time.perf_counter() - began)
        session.close()
    return 1000 * statistics.median(times[1:])


def _at_rest(pid: int) -> bool:
    def work() -> dict[int, float]:
        return {child.pid: sum(child.cpu_times()[:2]) for child in psutil.Process(pid).children(recursive=True)}

    with contextlib.suppress(psutil.NoSuchProcess):
        before = work()
        time.sleep(1)
        return work() == before
    return False


async def _megabytes_per_session(subject: subjects.Subject, count: int) -> float:
    service = psutil.Process(subject.pids[0])
    sessions = await open_sessions(subject.target, 2)  # the first ones load code
    before = service.memory_info().rss
    sessions += await open_sessions(subject.target, count)
    for session in sessions:
        await session.echo("hello")
        session.close()
    return float(service.memory_info().rss - before) / 2**20 / count


def run(bench: Bench) -> None:
    figures = compare(
        bench,
        "A stdio server through",
        {PROXY: lambda: _mcp_proxy(bench), UP: lambda: subjects.up(ECHO, _ECHO_SETTINGS)},
    )
    with subjects.up(ECHO, _ECHO_SETTINGS) as subject:
        growth = uvloop.run(_megabytes_per_session(subject, 20 if bench.quick else 90))
    with Up(subjects.manifest_for(EVERYTHING)) as up:
        count = 2 if bench.quick else 7
        cold = uvloop.run(_opening_ms(up, count))
        up.apply(subjects.manifest_for(EVERYTHING | {"job": {"warm": 1}}))
        warm = uvloop.run(_opening_ms(up, count))
    bench.table(["Opening a session of server-everything", "ms"], [["cold", cold], ["warm", warm]])
    bench.target(
        "calls/s of a command server, in times mcp-proxy's", figures[UP].rate / figures[PROXY].rate, at_least=1
    )
    bench.target("a warm session's opening, in times a cold one's", warm / cold, at_most=0.1)
    bench.target("the service's growth per idle session, MB", growth, at_most=1)
