"""Memory over ten minutes of calls of every shape, in sessions that come and go."""

import asyncio

import uvloop

from .. import subjects
from ..load import drive, open_sessions
from ..measure import pss_megabytes
from ..run import Bench
from ..subjects import KAFKA, UP, Subject

_READINGS = 10
_SHAPES: tuple[dict[str, int], ...] = ({"steps": 5}, {"repeat": 2**15}, {"seconds": 1})


async def _soak(subject: Subject, interval: float) -> tuple[int, list[float]]:
    calls, readings, loop = 0, [], asyncio.get_running_loop()
    began = loop.time()
    for number in range(1, _READINGS + 1):
        while loop.time() < began + number * interval:
            stream, *sessions = await open_sessions(subject.target, 17)
            await stream.listen()
            samples = await asyncio.gather(
                drive(sessions[:13], 1),
                *(drive([session], 1, **shape) for session, shape in zip(sessions[13:], _SHAPES, strict=True)),
            )
            calls += sum(sample.calls for sample in samples)
            for session in (stream, *sessions):
                session.close()
        readings.append(pss_megabytes(subject.pids))
    return calls, readings


async def _both(forms: list[Subject], interval: float) -> list[tuple[int, list[float]]]:
    return await asyncio.gather(*(_soak(subject, interval) for subject in forms))


def run(bench: Bench) -> None:
    interval = 1 if bench.quick else 60
    with subjects.direct(bench) as upstream:
        server = {"type": "remote", "url": upstream.target.url}
        with subjects.up(server) as up, subjects.cluster(bench, server) as kafka:
            results = dict(zip((UP, KAFKA), uvloop.run(_both([up, kafka], interval)), strict=True))
    times = [f"{number * interval} s" for number in range(1, _READINGS + 1)]
    bench.table(["PSS MB", "Calls", *times], ([name, calls, *memory] for name, (calls, memory) in results.items()))
    for name, (_, memory) in results.items():
        growth = max(memory[7:]) / max(memory[1:4])
        bench.target(
            f"{name}: the peak of the last three readings, in times that of the 2nd to 4th", growth, at_most=1.05
        )
