"""The standard figures of a subject, and their medians over interleaved rounds."""

import contextlib
import random
import statistics
import sys
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import psutil
import uvloop

from .load import Session, Target, drive, open_sessions
from .run import Bench
from .subjects import Subject, cluster

CONNECTIONS = 32
Starter = Callable[[], contextlib.AbstractContextManager[Subject]]


class Figures(NamedTuple):
    lone_p50_ms: float
    rate: float
    p50_ms: float
    p99_ms: float
    cpu_ms: float
    broker_cpu_ms: float
    pss_mb: float
    start_seconds: float


_COLUMNS = (
    "p50 ms, 1 connection",
    f"calls/s, {CONNECTIONS}",
    f"p50 ms, {CONNECTIONS}",
    f"p99 ms, {CONNECTIONS}",
    "CPU ms per call",
    "broker CPU ms",
    "PSS MB",
    "Start s",
)


def _total(pids: Iterable[int], read: Callable[[psutil.Process], float]) -> float:
    total = 0.0
    for root in map(psutil.Process, pids):
        for process in (root, *root.children(recursive=True)):
            with contextlib.suppress(psutil.NoSuchProcess):
                total += read(process)
    return total


def cpu_seconds(pids: Iterable[int]) -> float:
    """Of these processes and their descendants, ended ones included."""
    return _total(pids, lambda process: sum(process.cpu_times()[:4]))


def pss_megabytes(pids: Iterable[int]) -> float:
    """Where there is no PSS (outside Linux), the memory that is the processes' alone."""
    return _total(pids, lambda process: getattr(process.memory_full_info(), "pss" if psutil.LINUX else "uss")) / 2**20


async def warm_up(target: Target, seconds: float, connections: int = CONNECTIONS) -> None:
    sessions = await open_sessions(target, connections)
    await drive(sessions, seconds)
    for session in sessions:
        session.close()


def warm_broker(bench: Bench, server: Mapping[str, Any]) -> None:
    """A JVM compiles what it has run often. Calls that come too few at a time to be batched make the most requests."""
    if not (bench.quick or bench.broker_warm):
        with cluster(bench, server) as cold:
            uvloop.run(warm_up(cold.target, 15))
            uvloop.run(warm_up(cold.target, 120, connections=2))
        bench.broker_warm = True


async def cpu_ms_per_call(subject: Subject, sessions: list[Session], seconds: float, /, **shape: int) -> float:
    """After a third of `seconds` to warm up."""
    await drive(sessions, seconds / 3, **shape)
    before = cpu_seconds(subject.pids)
    sample = await drive(sessions, seconds, **shape)
    return 1000 * (cpu_seconds(subject.pids) - before) / sample.calls


async def in_turns(subject: Subject, other: Target, seconds: float, rounds: int) -> list[float]:
    """Calls/s and CPU ms per call, of the subject's target and then of another.

    They take turns in random order. In a fixed one, periodic work such as storing audit events may fall on one side.
    """
    sides = [await open_sessions(target, CONNECTIONS) for target in (subject.target, other)]
    for sessions in sides:
        await drive(sessions, seconds)
    totals = [[0.0, 0.0, 0.0] for _ in sides]
    for side in (side for _ in range(2 * rounds) for side in random.sample((0, 1), 2)):
        before = cpu_seconds(subject.pids)
        sample = await drive(sides[side], seconds)
        taken = (sample.calls, sample.seconds, cpu_seconds(subject.pids) - before)
        totals[side] = [total + more for total, more in zip(totals[side], taken, strict=True)]
    for session in (*sides[0], *sides[1]):
        session.close()
    return [figure for calls, spent, cpu in totals for figure in (calls / spent, 1000 * cpu / calls)]


async def measure(subject: Subject, seconds: float) -> Figures:
    sessions = await open_sessions(subject.target, CONNECTIONS)
    await drive(sessions, seconds / 3)
    own, broker = cpu_seconds(subject.pids), cpu_seconds(subject.broker_pids)
    loaded = await drive(sessions, seconds)
    own, broker = cpu_seconds(subject.pids) - own, cpu_seconds(subject.broker_pids) - broker
    memory = pss_megabytes(subject.pids)
    lone = await drive(sessions[:1], seconds / 2)
    for session in sessions:
        session.close()
    return Figures(
        lone.milliseconds(0.5),
        loaded.rate,
        loaded.milliseconds(0.5),
        loaded.milliseconds(0.99),
        1000 * own / loaded.calls,
        1000 * broker / loaded.calls,
        memory,
        subject.start_seconds,
    )


def medians(
    bench: Bench, starters: Mapping[str, Starter], take: Callable[[Subject], Coroutine[Any, Any, Sequence[float]]]
) -> dict[str, list[float]]:
    """Measure each subject in turn, round after round, since the machine's speed drifts."""
    rounds: dict[str, list[Sequence[float]]] = {name: [] for name in starters}
    for number in range(1, bench.rounds + 1):
        for name, start in starters.items():
            with start() as subject:
                rounds[name].append(uvloop.run(take(subject)))
            print(f"round {number}, {name}:", *(f"{value:.4g}" for value in rounds[name][-1]), file=sys.stderr)
    return {name: list(map(statistics.median, zip(*taken, strict=True))) for name, taken in rounds.items()}


def compare(bench: Bench, heading: str, starters: Mapping[str, Starter]) -> dict[str, Figures]:
    """Print the medians of the standard figures."""
    rows = medians(bench, starters, lambda subject: measure(subject, bench.seconds))
    bench.table([heading, *_COLUMNS], ([name, *(value or None for value in row)] for name, row in rows.items()))
    return {name: Figures(*row) for name, row in rows.items()}
