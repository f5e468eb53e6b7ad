"""What ten conditions cost, and what the steps of policy cost a server that has none."""

import re
import time
from dataclasses import replace
from typing import Any, cast
from unittest.mock import patch

import uvloop

from testbed.cluster import REMOTE_ONLY, Cluster
from testbed.deployment import Up, merge
from trunkline_common.model.kinds.remote import RemoteServer
from trunkline_common.model.resource import Ref, Resource, Scope
from trunkline_common.protocol.caller import Caller
from trunkline_common.protocol.endpoint import Request, Response, Stream
from trunkline_common.protocol.message import Message
from trunkline_common.store.catalog import Catalog
from trunkline_common.store.database import Store
from trunkline_policy import pipeline
from trunkline_policy.step import CALL_TOOL, Attempt, Stage

from .. import subjects
from ..measure import in_turns
from ..run import Bench
from ..subjects import KAFKA, UP

# All ten cover the benchmark's calls, and none holds. Four read what differs from call to call: the text, or the time.
_CONDITIONS = (
    '!within(args.?path.orValue("/data/report.txt"), "/data")',
    "size(args.text) > 10000000",
    'args.text.contains("DROP TABLE")',
    'args.text.matches("(?i)^sudo ")',
    "has(args.force) && args.force",
    "args.?amount.orValue(0) > 100",
    'args.?to.orValue([]).exists(to, !to.endsWith("@example.com"))',
    '"contractors" in caller.groups',
    'server.folder == "Finance" && caller.client != "ledger"',
    'now < timestamp("2020-01-01T00:00:00Z")',
)
RULES: list[dict[str, Any]] = [{"tools": ["echo"], "effect": "deny", "when": when} for when in _CONDITIONS]
_ALL_ON_TEXT = [RULES[0] | {"when": f'args.text.contains("word {number}")'} for number in range(6)]
_ALL_ON_TEXT += [rule for rule in RULES if re.search(r"args\.text|now", rule["when"])]
_SERVERS = {"ten conditions": "judged", "ten that read the text or the time": "varying"}
_NOT_POLICY = ("role", "readable", "disabled", "quota", "pins")
_CALLS = 20_000


class _Answering:
    async def handle(self, request: Request, stream: Stream) -> Response:
        return Response()


async def _pipeline_microseconds(steps: tuple[Any, ...]) -> float:
    """The CPU time of one call in the dispatcher's and the executor's stage, with no service around them."""
    catalog, caller = Catalog(cast("Store", None)), Caller(org="acme", principal="app:ci", uid="ci", scheme="identity")
    spec = RemoteServer(type="remote", url="https://mcp.example/")
    server = Resource(Ref("server", Scope("acme", "default", "Bench"), "echo"), "uid", spec, None, 1)
    with patch.object(pipeline, "STEPS", steps):
        dispatcher, executor = (pipeline.Pipeline(catalog, stage) for stage in (Stage.DISPATCHER, Stage.EXECUTOR))
    attempt, endpoint = Attempt(server, caller, CALL_TOOL, "echo"), _Answering()
    request = Request("POST", Message.build(id=1, method=CALL_TOOL, params={"name": "echo"}), "owner", caller=caller)
    began = time.process_time()
    for _ in range(_CALLS):
        dispatcher.check(attempt)
        dispatcher.charge(attempt)
        executor.check(attempt)
        await executor.handle(server, request, cast("Stream", None), endpoint)
    return 1e6 * (time.process_time() - began) / _CALLS


def _unused_microseconds() -> float:
    """Too little to show in calls per second, so it is measured by itself."""
    without = tuple(step for step in pipeline.STEPS if step.name in _NOT_POLICY)
    best = [min(uvloop.run(_pipeline_microseconds(steps)) for _ in range(5)) for steps in (pipeline.STEPS, without)]
    return best[0] - best[1]


def run(bench: Bench) -> None:
    """It takes many turns, because a shared machine's speed drifts by more than is measured here."""
    unused, costs = _unused_microseconds(), {}
    with subjects.direct(bench) as upstream:
        server = {"type": "remote", "url": upstream.target.url}
        servers = {"echo-judged": server | {"rules": RULES[5:]}, "echo-varying": server | {"rules": _ALL_ON_TEXT}}
        manifest = subjects.manifest_for(server, servers=servers)
        manifest = merge(manifest, {"rules": [rule | {"servers": ["echo-judged"]} for rule in RULES[:5]]})
        forms: dict[str, Any] = {UP: Up(manifest), KAFKA: Cluster(bench.kafka, bench.postgres, REMOTE_ONLY, manifest)}
        for form, deployment in forms.items():
            with deployment:
                subject = subjects.subject_of(deployment)
                for rules, suffix in _SERVERS.items():
                    judged = replace(subject.target, url=f"{subject.target.url}-{suffix}")
                    costs[form, rules] = uvloop.run(in_turns(subject, judged, bench.seconds / 12, 12 * bench.rounds))
    columns = ["Through", "Rules", "calls/s, no policy", "CPU ms per call", "calls/s with them", "CPU ms with them"]
    bench.table(columns, ([*key, *figures] for key, figures in costs.items()))
    for form in forms:
        plain, cpu, conditional, _ = costs[form, "ten conditions"]
        bench.target(f"{form}: % of a call's CPU in steps that do not apply", unused / (10 * cpu), at_most=1)
        bench.target(f"{form}: % of calls/s that ten conditions cost", 100 * (1 - conditional / plain), at_most=10)
