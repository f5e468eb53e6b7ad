"""The echo server through a tunnel against the same server as a plain remote one, and what idle tunnels cost."""

import asyncio
import contextlib
import resource
from collections.abc import Iterator

import uvloop

from testbed.cluster import REMOTE_ONLY, Cluster
from testbed.deployment import Deployment, Up, merge
from testbed.process import Process
from testbed.replica import TRUNKLINE
from trunkline_runtime.tunnel.agent import RelayAgent
from trunkline_runtime.tunnel.dialer import Dialer
from trunkline_runtime.tunnel.frames import Welcome

from .. import subjects
from ..measure import compare, cpu_seconds, pss_megabytes, warm_broker
from ..run import Bench

IDLE_TUNNELS = 1000
_SERVICES = {name: count for name, count in REMOTE_ONLY.items() if name != "proxy"} | {"relay": 1}


def _deployment(bench: Bench, url: str, on_kafka: bool) -> Deployment:
    relayed = subjects.manifest_for({"type": "remote", "url": url, "relay": "lan"})
    manifest = merge(relayed, {"tenants": {"default": {"relays": {"lan": {"endpoints": [url]}}}}})
    return Cluster(bench.kafka, bench.postgres, _SERVICES, manifest) if on_kafka else Up(manifest)


@contextlib.contextmanager
def _tunnelled(bench: Bench, url: str, on_kafka: bool) -> Iterator[subjects.Subject]:
    """The agent counts. As the load does, it goes around the test bed's ingress."""
    with _deployment(bench, url, on_kafka) as deployment:
        origin = deployment.replicas_of("relay")[0].url
        env = {"TRUNKLINE_URL": f"{origin}/{deployment.org}/default", "TRUNKLINE_ACCESS_TOKEN": deployment.token()}
        with Process([*TRUNKLINE, "relay", "lan", "--allow", url], deployment.folder / "agent.log", env) as agent:
            agent.wait_for(lambda: "Serving" in agent.log)
            subject = subjects.subject_of(deployment)
            subject.pids.append(agent.pid)
            yield subject


async def _idle(deployment: Deployment, seconds: float) -> tuple[float, float, float]:
    """The relay's memory before and with the tunnels, and its share of a core while they only ping."""
    relay, token = deployment.replicas_of("relay")[0], deployment.token()
    before = pss_megabytes([relay.pid])
    welcomes: asyncio.Queue[Welcome] = asyncio.Queue()
    nowhere = RelayAgent([], 0)
    tasks = []
    for number in range(1, IDLE_TUNNELS + 1):
        params = {"tenant": "default", "folder": subjects.FOLDER_KEY, "slug": f"idle-{number % 100}"}
        dialer = Dialer(relay.url, "runtime", params, nowhere, lambda _: token, on_connect=welcomes.put_nowait)
        tasks.append(asyncio.create_task(dialer.run()))
        if number % 100 == 0:
            for _ in range(100):
                await asyncio.wait_for(welcomes.get(), 120)
    cpu = cpu_seconds([relay.pid])
    await asyncio.sleep(seconds)
    cpu, memory = cpu_seconds([relay.pid]) - cpu, pss_megabytes([relay.pid])
    if (open_now := await asyncio.to_thread(relay.metric, "trunkline_relay_tunnels")) != IDLE_TUNNELS:
        raise RuntimeError(f"{open_now:g} of {IDLE_TUNNELS} tunnels are open")
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
    await nowhere.close()
    return before, memory, 100 * cpu / seconds


def run(bench: Bench) -> None:
    with subjects.direct(bench) as upstream:
        url = upstream.target.url
        server = {"type": "remote", "url": url}
        warm_broker(bench, server)
        figures = compare(
            bench,
            "Server",
            {
                "remote, up": lambda: subjects.up(server),
                "relayed, up": lambda: _tunnelled(bench, url, on_kafka=False),
                "remote, Kafka": lambda: subjects.cluster(bench, server),
                "relayed, Kafka": lambda: _tunnelled(bench, url, on_kafka=True),
            },
        )
    for form in ("up", "Kafka"):
        ratio = figures[f"relayed, {form}"].lone_p50_ms / figures[f"remote, {form}"].lone_p50_ms
        bench.target(f"p50 through a tunnel ({form}), in times a remote server's", ratio, at_most=1.5)

    files, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(files, 2 * IDLE_TUNNELS), most_files))
    with _deployment(bench, url, on_kafka=True) as deployment:
        before, memory, cpu = uvloop.run(_idle(deployment, 4 * bench.seconds))
    bench.table(
        ["Tunnels", "Relay PSS MB", "Relay CPU %"], [["none", before, None], [f"{IDLE_TUNNELS:,}", memory, cpu]]
    )
    bench.target(f"PSS MB of a relay with {IDLE_TUNNELS:,} idle tunnels", memory, at_most=200)
