"""The memory that 10,000 open streams take, each of its own session and on its own connection."""

import asyncio

import uvloop

from testbed.cluster import REMOTE_ONLY, Cluster

from .. import subjects
from ..load import Session, Target, WrongReply
from ..measure import pss_megabytes
from ..run import Bench

_SERVICES = ("gateway", "proxy")


async def _listen(target: Target) -> Session:
    session = await Session.open(target)
    await session.listen()
    return session


async def _take(cluster: Cluster, count: int, seconds: float) -> list[tuple[str, float, float]]:
    target = subjects.subject_of(cluster).target

    def memory() -> list[float]:
        return [pss_megabytes(replica.pid for replica in cluster.replicas_of(name)) for name in _SERVICES]

    before = memory()
    streams: list[Session] = []
    while len(streams) < count:
        streams += await asyncio.gather(*(_listen(target) for _ in range(100)))
    await asyncio.sleep(seconds)
    await (await Session.open(target)).echo("calls go on")
    if ended := sum(not stream.listening for stream in streams):
        raise WrongReply(f"{ended} streams ended")
    return list(zip(_SERVICES, before, memory(), strict=True))


def run(bench: Bench) -> None:
    count = 1000 if bench.quick else 10_000
    with subjects.direct(bench) as upstream:
        manifest = subjects.manifest_for({"type": "remote", "url": upstream.target.url})
        with Cluster(bench.kafka, bench.postgres, REMOTE_ONLY, manifest) as cluster:
            rows = uvloop.run(_take(cluster, count, 5 * bench.seconds))
    bench.table(["PSS MB", "At rest", f"With {count:,} streams"], rows)
    bench.target(f"a gateway's memory with {count:,} streams, MB", rows[0][2], at_most=500)
