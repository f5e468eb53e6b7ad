"""Runs that outlive their call. Their state is in the store, where any replica can read it or cancel them."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import sqlalchemy as sa

from trunkline_common.base.errors import DRAINING, INTERNAL, OVERLOADED, Failure, Refusal
from trunkline_common.base.tracing import trace_id_of
from trunkline_common.identity.tokens import as_of_now
from trunkline_common.model.kinds.servers import ServerSpec
from trunkline_common.model.run_requests import PERMISSIONS
from trunkline_common.protocol import rawjson
from trunkline_common.protocol.events import owner_of
from trunkline_common.protocol.message import Message
from trunkline_common.protocol.results import Result
from trunkline_common.service.node import Node
from trunkline_common.store.catalog import STORE_UNAVAILABLE
from trunkline_common.store.database import UNAVAILABLE
from trunkline_common.store.process_runs import RunStatus, process_runs, seal_context
from trunkline_policy import access
from trunkline_policy.pipeline import Pipeline
from trunkline_policy.step import Stage
from trunkline_policy.steps.disabled import SERVER_DISABLED
from trunkline_runtime import rpc
from trunkline_runtime.process.lifetime import JOB_ENDED

from ..settings import JobsSettings
from .run import ProcessRun

log = logging.getLogger(__name__)

_SYNC_SECONDS = 0.5
_SERVER_GONE = "The process's server was disabled or deleted."
_table = process_runs.c
_UPDATE_WORKING = sa.update(process_runs).where(_table.status == "working")
WORKING_INSTANCES = sa.select(_table.instance).where(_table.status == "working")


class _ActiveRun(rpc.NullStream):
    """The `Stream` of a stored run. It keeps the latest progress."""

    def __init__(self, run: ProcessRun, revision: int) -> None:
        self.run, self.revision = run, revision
        self.task: asyncio.Task[None] | None = None
        self.status: RunStatus = "working"
        self.state: dict[str, Any] = {}
        self.saved: dict[str, Any] = {}

    async def send(self, message: Message) -> None:
        if message.method == rpc.PROGRESS:
            self.state["progress"] = message.field("params")

    def fail(self, failure: Failure) -> None:
        error = Message(failure.to_json(None, trace_id_of(self.run.trace["traceparent"]))).field("error")
        self.status, self.state["error"] = "failed", error


class AgenticRuns:
    def __init__(self, node: Node, settings: JobsSettings, execute: Callable[[ProcessRun], Awaitable[Result]]) -> None:
        self._node, self._settings, self._execute = node, settings, execute
        self._keys = node.settings.require_store_keys()
        self._pipeline = Pipeline(node.catalog, Stage.EXECUTOR)
        self._active: dict[str, _ActiveRun] = {}
        self._wanted = asyncio.Event()

    async def start(self, run_id: str, run: ProcessRun) -> None:
        """The run is stored before it starts, so that no run is missing from the store."""
        if len(self._active) >= 2 * self._settings.jobs_max:
            raise Refusal(OVERLOADED, "The jobs service has too many results that it has yet to store.")
        await asyncio.shield(self._node.tasks.spawn(self._begin(run_id, run)))
        if run_id not in self._active:
            raise Refusal(STORE_UNAVAILABLE, "The database is unreachable, so the run could not be stored.")

    async def _begin(self, run_id: str, run: ProcessRun) -> None:
        now, settings, revision = time.time(), self._settings, self._node.catalog.revision
        row = {
            "id": run_id,
            "owner": owner_of(run.server.uid, run.caller),
            "folder": run.config.folder.folder,
            "process": run.config.name,
            "instance": self._node.id,
            "status": "working",
            "created": now,
            "updated": now,
            "expires": now + settings.jobs_install_timeout + run.config.limits.job + settings.jobs_retention,
        }
        with suppress(*UNAVAILABLE):
            await self._write(sa.insert(process_runs).values(row))
            run.stream = active = self._active[run_id] = _ActiveRun(run, revision)
            active.task = self._node.tasks.spawn(self._run(active))

    async def _run(self, active: _ActiveRun) -> None:
        try:
            active.state["result"] = await self._execute(active.run)
            active.status = "completed"
        except Failure as failure:
            active.fail(failure)
        except Exception:
            log.exception("a process failed unexpectedly")
            active.fail(Failure(INTERNAL, "The jobs service failed."))
        self._wanted.set()

    def follow_catalog(self) -> None:
        """End the runs that are no longer allowed."""
        for active in self._active.values():
            if active.status == "working" and active.task:
                try:
                    self._require_allowed(active.run, active.revision)
                except Failure as failure:
                    active.fail(Failure(JOB_ENDED, _SERVER_GONE if failure.reason is SERVER_DISABLED else str(failure)))
                    active.task.cancel()

    def _require_allowed(self, run: ProcessRun, revision: int) -> None:
        catalog = self._node.catalog
        if (server := catalog.by_uid(ServerSpec, run.server.uid)) is None:
            raise Refusal(JOB_ENDED, _SERVER_GONE)
        self._pipeline.admit(server, run.caller)
        access.require(catalog, as_of_now(catalog, run.caller, revision), run.config.folder, *PERMISSIONS)

    async def keep_stored(self) -> None:
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wanted.wait(), _SYNC_SECONDS)
            self._wanted.clear()
            try:
                await self._sync()
            except UNAVAILABLE as error:
                log.warning("cannot store the state of processes: %s", type(error).__name__)

    async def _sync(self) -> None:
        """Store what has changed, and end the runs that the store no longer has as working."""
        runs = dict(self._active)
        if not runs:
            return
        for run_id, active in runs.items():
            state = active.state | ({"jobId": active.run.job.id} if active.run.job else {})
            if state != active.saved:
                sealed = self._keys.seal(rawjson.encode(state), seal_context(run_id))
                values = {"status": active.status, "state": sealed, "updated": time.time()}
                await self._write(_UPDATE_WORKING.where(_table.id == run_id).values(values))
                active.saved = state
        mine = sa.select(_table.id).where(_table.status == "working", _table.instance == self._node.id)
        async with self._node.store.read() as connection:
            working = set(await connection.scalars(mine))
        for run_id in runs.keys() - working:
            if (over := self._active.pop(run_id, None)) and over.task and over.status == "working":
                over.task.cancel()

    async def close_orphans(self, instance: str) -> None:
        orphaned = _UPDATE_WORKING.where(_table.instance == instance)
        await self._write(orphaned.values(status="failed", updated=time.time()))

    async def expire(self) -> None:
        await self._write(sa.delete(process_runs).where(_table.expires < time.time()))

    async def _write(self, statement: sa.Executable) -> None:
        async with self._node.store.write() as connection:
            await connection.execute(statement)

    async def drain(self) -> None:
        while self._active:  # noqa: ASYNC110
            await asyncio.sleep(0.1)

    async def stop(self) -> None:
        unfinished = [active for active in self._active.values() if active.status == "working"]
        tasks = [active.task for active in unfinished if active.task]
        for active in unfinished:
            active.fail(Failure(DRAINING, "The jobs service stopped before the process had ended."))
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        with suppress(*UNAVAILABLE):  # another instance will find them orphaned
            await self._sync()
