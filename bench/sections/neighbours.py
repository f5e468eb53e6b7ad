"""Small calls while 30 MiB results, and then a flood of notifications, flow through the same gateway."""

import asyncio
import contextlib
import dataclasses
from concurrent.futures import Executor, ProcessPoolExecutor
from multiprocessing import get_context

import uvloop

from .. import subjects
from ..load import REPEATS_PER_MIB, Target, drive, open_sessions
from ..measure import CONNECTIONS, Starter, medians
from ..run import Bench
from ..subjects import KAFKA, UP, Subject


def _megabytes_per_second(target: Target, seconds: float) -> float:
    """Runs in a process of its own, so that checking a large result delays no small call's clock."""

    async def pull() -> float:
        return 30 * (await drive(await open_sessions(target, 1), seconds, repeat=30 * REPEATS_PER_MIB)).rate

    return uvloop.run(pull())


def _flood(target: Target, seconds: float) -> None:
    """Has the server send progress as fast as it can."""

    async def pull() -> None:
        sessions = await open_sessions(target, 1)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(drive(sessions, seconds, steps=100_000), seconds)

    uvloop.run(pull())


async def _take(subject: Subject, elsewhere: Executor, seconds: float) -> list[float]:
    large = dataclasses.replace(subject.target, url=subject.target.url.removesuffix("echo") + "large")
    loop, sessions = asyncio.get_running_loop(), await open_sessions(subject.target, CONNECTIONS)
    await loop.run_in_executor(elsewhere, _megabytes_per_second, large, seconds / 3)
    await drive(sessions, seconds / 3)
    alone = await drive(sessions, seconds)
    flow = loop.run_in_executor(elsewhere, _megabytes_per_second, large, seconds)
    beside = await drive(sessions, seconds)
    figures = [alone.milliseconds(0.99), beside.milliseconds(0.99), alone.rate, beside.rate, await flow]
    flood = loop.run_in_executor(elsewhere, _flood, large, seconds)  # last, since it outlives its client
    flooded = await drive(sessions, seconds)
    await flood
    return [*figures, flooded.milliseconds(0.99), flooded.milliseconds(1), flooded.rate]


def run(bench: Bench) -> None:
    with (
        subjects.direct(bench) as small,
        subjects.direct(bench) as large,
        ProcessPoolExecutor(1, get_context("spawn")) as elsewhere,
    ):
        server = {"type": "remote", "url": small.target.url}
        others = {"large": {"type": "remote", "url": large.target.url}}
        starters: dict[str, Starter] = {
            UP: lambda: subjects.up(server, others=others),
            KAFKA: lambda: subjects.cluster(bench, server, others=others),
        }
        rows = medians(bench, starters, lambda subject: _take(subject, elsewhere, bench.seconds))
    columns = ["Through", "p99 ms, alone", "p99 ms, beside", "calls/s, alone", "calls/s, beside", "Large MiB/s"]
    columns += ["p99 ms, flood", "Slowest ms, flood", "calls/s, flood"]
    bench.table(columns, ([name, *row] for name, row in rows.items()))
    for name, (alone, beside, *_, flooded, _slowest, _rate) in rows.items():
        bench.target(f"{name}: small calls' p99 beside large ones, in times that alone", beside / alone, at_most=3)
        bench.target(f"{name}: small calls' p99 beside a flood, in times that alone", flooded / alone, at_most=3)
