"""The standard figures of a subject, and their medians over interleaved rounds."""

import contextlib
import statistics
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import psutil
import uvloop

from .load import Target, drive, open_sessions
from .run import Bench
from .subjects import Subject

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


async def warm_up(target: Target, seconds: float) -> None:
    sessions = await open_sessions(target, CONNECTIONS)
    await drive(sessions, seconds)
    for session in sessions:
        session.close()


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


def compare(bench: Bench, heading: str, starters: Mapping[str, Starter]) -> dict[str, Figures]:
    """Measure each subject in turn, round after round, since the machine's speed drifts. Prints the medians."""
    rounds: dict[str, list[Figures]] = {name: [] for name in starters}
    for number in range(1, bench.rounds + 1):
        for name, start in starters.items():
            with start() as subject:
                rounds[name].append(uvloop.run(measure(subject, bench.seconds)))
            print(f"round {number}, {name}: {rounds[name][-1].rate:,.0f} calls/s", file=sys.stderr)
    medians = {name: Figures(*map(statistics.median, zip(*taken, strict=True))) for name, taken in rounds.items()}
    bench.table([heading, *_COLUMNS], ([name, *(value or None for value in row)] for name, row in medians.items()))
    return medians
