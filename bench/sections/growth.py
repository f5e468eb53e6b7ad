"""What a call costs with ten times the servers, sessions or message size."""

import asyncio
import dataclasses
import functools
import statistics
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

import uvloop

from .. import subjects
from ..load import REPEATS_PER_MIB, Session, Target, open_sessions
from ..measure import CONNECTIONS, cpu_ms_per_call
from ..run import Bench
from ..subjects import KAFKA, UP, Subject


async def _spread(targets: Sequence[Target]) -> list[Session]:
    """A session for each target, on the usual number of connections."""

    async def connect(first: Target, *others: Target) -> Session:
        connection = await Session.open(first)
        for target in others:
            await connection.join(target)
        return connection

    return await asyncio.gather(*(connect(*targets[number::CONNECTIONS]) for number in range(CONNECTIONS)))


async def _costs(bench: Bench, few: Subject, many: Subject, count: int) -> dict[str, tuple[float, float]]:
    """`few` has `count` servers and `many` ten times that. The two sides of each pair are measured by turns."""

    def each_server(subject: Subject, servers: int) -> list[Target]:
        return [dataclasses.replace(subject.target, url=f"{subject.target.url}{n}") for n in range(servers)]

    costs = {}
    cases = {
        "servers": ((few, each_server(few, count)), (many, each_server(many, 10 * count))),
        "sessions": ((few, [few.target] * count), (few, [few.target] * 10 * count)),
    }
    for name, pair in cases.items():
        sides = [(subject, await _spread(targets)) for subject, targets in pair]
        rounds = [[await cpu_ms_per_call(*side, bench.seconds) for side in sides] for _ in range(bench.rounds)]
        costs[f"call, {count:,} and {10 * count:,} {name}"] = _medians(rounds)
    sessions = await open_sessions(few.target, 2)
    rounds = [
        [await cpu_ms_per_call(few, sessions, bench.seconds, repeat=size * REPEATS_PER_MIB) / size for size in (1, 10)]
        for _ in range(bench.rounds)
    ]
    return costs | {"MiB, results of 1 and 10 MiB": _medians(rounds)}


def _medians(rounds: list[list[float]]) -> tuple[float, float]:
    return statistics.median(pair[0] for pair in rounds), statistics.median(pair[1] for pair in rounds)


def run(bench: Bench) -> None:
    count = 100 if bench.quick else 1000
    rows = []
    with subjects.direct(bench) as upstream:
        server = {"type": "remote", "url": upstream.target.url}
        copies = [{f"echo{number}": server for number in range(total)} for total in (count, 10 * count)]
        forms: dict[str, Callable[..., AbstractContextManager[Subject]]] = {
            UP: subjects.up,
            KAFKA: functools.partial(subjects.cluster, bench),
        }
        for form, start in forms.items():
            with start(server, others=copies[0]) as few, start(server, others=copies[1]) as many:
                costs = uvloop.run(_costs(bench, few, many, count))
            rows += [(f"{form}: per {name}", small, large, large / small) for name, (small, large) in costs.items()]
    bench.table(["CPU ms", "Small", "Ten times that", "Ratio"], rows)
    for name, _, _, ratio in rows:
        bench.target(name, ratio, at_most=1.2)
