"""Sets the stage, and plays a plan's faults one after another under load."""

import asyncio
import random
import resource
import sys
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import aiohttp
import uvloop

from testbed.cluster import REMOTE_ONLY, SERVICES, Cluster
from testbed.kafka import Kafka
from testbed.postgres import Postgres

from . import stage
from .balancer import Balancer
from .faults import Faults
from .ledger import Ledger
from .load import LEGACY, MODERN, Attempt, Caller, Load, keep_fetching_tokens

_ROLL_UNNOTICED = ("gateway", "dispatcher", "proxy", "auth")
_MOST_SECONDS = 1800


@dataclass(frozen=True)
class Plan:
    services: tuple[str, ...]
    signals: tuple[str, ...]
    """Faults such as `kill gateway`."""
    brokers: int
    downtime: float
    pause: float
    """Between two calls of one caller."""
    least_calls: int
    start_timeout: int
    recovery_limit: float | None


FULL = Plan(
    SERVICES,
    tuple(f"{fault} {service}" for service in SERVICES for fault in ("kill", "freeze", "roll")),
    brokers=3,
    downtime=13,
    pause=0.01,
    least_calls=100_000,
    start_timeout=20,
    recovery_limit=10,
)
SHORT = Plan(
    tuple(name for name in REMOTE_ONLY if name != "control"),
    ("kill gateway", "kill dispatcher", "kill proxy", *(f"roll {service}" for service in _ROLL_UNNOTICED)),
    brokers=1,
    downtime=1,
    pause=0.1,
    least_calls=1000,
    start_timeout=12,
    recovery_limit=None,
)


@dataclass
class Phase:
    name: str
    began: float
    ended: float
    harmless: bool
    """Whether every call but the stranger's must succeed."""
    mended: float | None
    """If something was killed, when it was started again."""


@dataclass
class Record:
    phases: list[Phase]
    attempts: list[Attempt]
    runs: Counter[str]


def rehearse(plan: Plan, seed: int) -> Record:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 10_000), most_files))
    ledger = Ledger()
    with ExitStack() as stack:
        kafka, postgres = stack.enter_context(Kafka(plan.brokers)), stack.enter_context(Postgres())
        cluster = stack.enter_context(stage.cluster(kafka, postgres, ledger, plan.services, plan.start_timeout))
        play = _play(plan, random.Random(seed), cluster, kafka, postgres, ledger)
        return uvloop.run(asyncio.wait_for(play, _MOST_SECONDS))


async def _play(
    plan: Plan, chance: random.Random, cluster: Cluster, kafka: Kafka, postgres: Postgres, ledger: Ledger
) -> Record:
    pool = aiohttp.TCPConnector(limit=0, keepalive_timeout=1)
    async with (
        ledger.serving(),
        aiohttp.ClientSession(connector=pool, timeout=aiohttp.ClientTimeout()) as http,
        asyncio.TaskGroup() as group,
    ):
        load = Load()
        gateways, auth = (Balancer(http, cluster.replicas_of(service)) for service in ("gateway", "auth"))
        probes = [group.create_task(balancer.probe()) for balancer in (gateways, auth)]

        def caller(app: str, slug: str, version: str, lane: str) -> Caller:
            return Caller(load, gateways, lane, stage.path_of(slug), cluster.token(app), version)

        work = [keep_fetching_tokens(load, auth, stage.token_form(cluster))]
        for app, slug in stage.lanes(plan.services):
            for version in (LEGACY, MODERN):
                one = caller(app, slug, version, f"{app}/{slug}/{version}")
                work.append(one.keep_calling(random.Random(chance.random()), plan.pause))
        stranger = caller(stage.STRANGER, "remote", MODERN, stage.STRANGER)
        faults = Faults(cluster, kafka, postgres, gateways, stranger, chance, plan.downtime)
        callers = [group.create_task(each) for each in work]
        phases = [await _phase(name, fault, faults, load) for name, fault in _script(plan, faults, load)]
        load.stopping = True
        await asyncio.gather(*callers)
        await load.finish()
        last_refusal = max((each.began for each in load.attempts if each.ending == "not_started"), default=0)
        await asyncio.sleep(last_refusal + plan.start_timeout - time.monotonic())  # until then, it could still start
        for probe in probes:
            probe.cancel()
    return Record(phases, load.attempts, ledger.runs)


def _script(plan: Plan, faults: Faults, load: Load) -> list[tuple[str, Callable[[], Awaitable[None]]]]:
    async def calm() -> None:
        while sum(attempt.ending == "ok" for attempt in load.attempts) < plan.least_calls:
            await asyncio.sleep(1)

    middle: list[tuple[str, Callable[[], Awaitable[None]]]] = [
        (name, partial(getattr(faults, name.split()[0]), name.split()[1])) for name in plan.signals
    ]
    middle += [("restart Kafka", faults.restart_kafka), ("restart PostgreSQL", faults.restart_postgres)]
    middle += [("kill Kafka's leader", faults.kill_leader)] if plan.brokers > 1 else []
    middle += [("stall a reader", faults.stall_reader), ("flood", faults.flood)]
    faults.chance.shuffle(middle)
    return [("warm up", partial(asyncio.sleep, plan.downtime)), *middle, ("calm", calm)]


async def _phase(name: str, fault: Callable[[], Awaitable[None]], faults: Faults, load: Load) -> Phase:
    """It lasts until the load has run clean for a second, so that its harm is not laid to the next."""
    print(f"{time.strftime('%H:%M:%S')} {name}, after {len(load.attempts):,} calls", file=sys.stderr)
    began = time.monotonic()
    await fault()
    await load.run_clean(1)
    harmless = name in ("stall a reader", "flood", "calm", *(f"roll {service}" for service in _ROLL_UNNOTICED))
    return Phase(name, began, time.monotonic(), harmless, faults.mended_at if name.startswith("kill") else None)
