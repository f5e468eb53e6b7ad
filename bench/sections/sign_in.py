"""Calls under `trunkline up`, alone and during a burst of sign-ins with passwords."""

import asyncio
import re
import secrets
import statistics
import time

import aiohttp
import uvloop

from testbed.deployment import Up, merge

from .. import subjects
from ..load import Sample, Target, WrongReply, drive, open_sessions
from ..run import Bench

CALLERS, PEOPLE = 4, 50
USER, PASSWORD = "bench@example.com", secrets.token_urlsafe()


async def _keep_signing_in(origin: str, until: float) -> int:
    """How many sign-ins ended in time. Each has the server check an Argon2 hash."""
    url, count = f"{origin}/identity_/login", 0
    async with aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as http:
        async with http.get(url) as page:
            (csrf,) = re.findall(r'name="csrf" value="([^"]+)"', await page.text())
        form = {"csrf": csrf, "username": USER, "password": PASSWORD}
        while time.perf_counter() < until:
            async with http.post(url, data=form, allow_redirects=False) as reply:
                if reply.status != 303:
                    raise WrongReply(f"a sign-in got HTTP {reply.status}")
            count += time.perf_counter() < until
    return count


async def _measure(target: Target, origin: str, people: int, seconds: float) -> tuple[float, ...]:
    sessions = await open_sessions(target, CALLERS)
    await drive(sessions, seconds / 3)
    until = time.perf_counter() + seconds
    burst = asyncio.gather(*(_keep_signing_in(origin, until) for _ in range(people)))
    calls: Sample = await drive(sessions, seconds)
    for session in sessions:
        session.close()
    return sum(await burst) / seconds, calls.rate, calls.milliseconds(0.5), calls.milliseconds(0.99)


def run(bench: Bench) -> None:
    with subjects.direct(bench) as upstream:
        manifest = subjects.manifest_for({"type": "remote", "url": upstream.target.url})
        with Up(merge(manifest, {"users": {USER: {"password": PASSWORD}}})) as up:
            target = subjects.subject_of(up).target
            up.http.get("/identity_/login")  # the first page loads the templates
            rounds = [
                [uvloop.run(_measure(target, up.url, people, bench.seconds)) for people in (0, PEOPLE)]
                for _ in range(bench.rounds)
            ]
    quiet, busy = (
        [statistics.median(column) for column in zip(*taken, strict=True)] for taken in zip(*rounds, strict=True)
    )
    columns = ["Meanwhile", "Sign-ins/s", f"calls/s, {CALLERS}", "p50 ms", "p99 ms"]
    bench.table(columns, [["nothing", None, *quiet[1:]], [f"{PEOPLE} people keep signing in", *busy]])
    # Hashing on the event loop would put a whole hash, or a queue of them, into the median call.
    bench.target("p50 of a call during the burst, in times the time per sign-in", busy[2] * busy[0] / 1000, at_most=0.5)
    bench.target("calls/s during the burst, as a share of those without", busy[1] / quiet[1], at_least=0.25)
