"""The jobs of this instance: the caps on them, and stopping them on request."""

from collections import Counter
from typing import TYPE_CHECKING

from prometheus_client import Counter as CounterMetric
from prometheus_client import Gauge

from trunkline_common.errors import OVERLOADED, Reason, Refusal
from trunkline_common.node import Node
from trunkline_common.resources.base import Scope
from trunkline_common.resources.kinds.trust import RevocationSpec

from .job import Job
from .recipe import Recipe
from .records import Records
from .settings import JobsSettings

if TYPE_CHECKING:
    from trunkline_common.tokens import Caller

TOO_MANY_JOBS = Reason("too_many_jobs", 429, "The server has as many jobs as its `job.maxConcurrent` allows.")

_JOBS = Gauge("trunkline_jobs", "Jobs that have not ended, warm ones included.")
_ENDED = CounterMetric("trunkline_jobs_ended", "Jobs that have ended.", ["ending"])


class Ledger:
    def __init__(self, node: Node, settings: JobsSettings) -> None:
        self._node, self._settings = node, settings
        self._jobs: dict[str, Job] = {}
        self.records = Records(node, self._jobs.values())
        node.catalog.watch(self._stop_revoked)

    @property
    def full(self) -> bool:
        """Whether no new session can be served, not even by a warm job."""
        return len(self._jobs) >= self._settings.jobs_max and all(job.caller for job in self._jobs.values())

    def holds(self) -> set[str]:
        """Where warm jobs wait, for dispatchers; and how many jobs each capped server has, for other instances."""
        jobs = self._jobs.values()
        capped = Counter(job.recipe.uid for job in jobs if job.recipe.max_concurrent)
        warm = {f"warm:{job.recipe.uid}" for job in jobs if job.state == "warm"}
        return warm | {f"jobs:{uid}:{count}" for uid, count in capped.items()}

    def open(self, recipe: Recipe, caller: "Caller | None") -> Job:
        """A new job, a warm one if it has no caller. Raises `Failure` at a cap."""
        most = self._settings.jobs_max
        if recipe.max_concurrent and self._count(recipe.uid) >= recipe.max_concurrent:
            text = f"{recipe.name} already has {recipe.max_concurrent} jobs, its job.maxConcurrent."
            raise Refusal(TOO_MANY_JOBS, text)
        if len(self._jobs) >= most or (caller is None and sum(not j.caller for j in self._jobs.values()) >= most // 2):
            raise Refusal(OVERLOADED, f"The jobs service is at its limit of {most} jobs (TRUNKLINE_JOBS_MAX).")
        spare = most // 10
        if caller and len(self._jobs) >= most - spare and self._count_of(recipe, caller) >= spare:
            text = f"The last {spare} of {most} jobs (TRUNKLINE_JOBS_MAX) are kept for other callers. End a session."
            raise Refusal(OVERLOADED, text)
        job = Job(self._node, self._settings, recipe, caller, self._changed)
        self._jobs[job.id] = job
        self._changed(job)
        return job

    def _count_of(self, recipe: Recipe, caller: "Caller") -> int:
        callers = (job.caller for job in self._jobs.values() if job.recipe.folder.org == recipe.folder.org)
        return sum(other is not None and other.principal == caller.principal for other in callers)

    def _count(self, uid: str) -> int:
        prefix = f"jobs:{uid}:"
        peers = (peer for peer in self._node.presence.instances("jobs") if peer.instance != self._node.id)
        elsewhere = sum(
            int(held.removeprefix(prefix)) for peer in peers for held in peer.holds if held.startswith(prefix)
        )
        return elsewhere + sum(job.recipe.uid == uid for job in self._jobs.values())

    def _changed(self, job: Job) -> None:
        if job.ending:
            del self._jobs[job.id]
            _ENDED.labels(job.ending).inc()
        _JOBS.set(len(self._jobs))
        self.records.save(job)
        self._node.presence.beat()

    def _stop_revoked(self) -> None:
        """To stop a job is to revoke its token: the catalog carries that to whichever instance has the job."""
        for job in self._jobs.values():
            revoked = self._node.catalog.get(RevocationSpec, Scope(job.recipe.folder.org), job.id)
            if revoked and not job.stop_asked.done():
                job.stop_asked.set_result(None)
