"""Reads, waits for and cancels the stored runs of agentic processes."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from trunkline_common import access
from trunkline_common.calls.switchboard import EXECUTOR_LOST
from trunkline_common.catalog import STORE_UNAVAILABLE
from trunkline_common.errors import Failure, Reason
from trunkline_common.events import owner_of
from trunkline_common.keys import BrokenSeal
from trunkline_common.mcp import rawjson
from trunkline_common.node import Node
from trunkline_common.processes import PERMISSIONS
from trunkline_common.resources.base import Resource
from trunkline_common.resources.kinds.platform import PlatformServer
from trunkline_common.store.database import UNAVAILABLE
from trunkline_common.store.process_runs import RunStatus, process_runs, seal_context
from trunkline_common.tokens import Caller

from .targets import Invocation

_FIRST_PAUSE, _LAST_PAUSE = 0.05, 0.5
_LOST = {
    "code": EXECUTOR_LOST.code,
    "message": "The instance that was running the process died.",
    "data": {"reason": EXECUTOR_LOST.name, "outcome": "unknown"},
}
_table = process_runs.c


@dataclass(frozen=True)
class StoredRun:
    id: str
    status: RunStatus
    created: float
    updated: float
    expires: float
    state: dict[str, Any]

    @property
    def progress(self) -> dict[str, Any]:
        return dict(self.state.get("progress", {}))

    @property
    def error(self) -> dict[str, Any]:
        """The JSON-RPC error of a run that has failed."""
        return dict(self.state.get("error", _LOST))

    def failure(self) -> Failure:
        error = self.error
        reason = Reason.named(error["data"]["reason"], 502, error["code"])
        return Failure(reason, error["message"], error["data"]["outcome"], data=error["data"])


class StoredRuns:
    """A run is known only to the caller that started it, at the server that it was started on."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._keys = node.settings.require_store_keys()

    async def find(self, server: Resource[PlatformServer], caller: Caller, run_id: Any) -> StoredRun | None:
        if not (isinstance(run_id, str) and run_id.isascii() and run_id.isalnum()):
            return None
        theirs = (_table.id == run_id, _table.owner == owner_of(server.uid, caller), _table.expires > time.time())
        with _reaching_store():
            async with self._node.store.read() as connection:
                row = (await connection.execute(sa.select(process_runs).where(*theirs))).first()
        if row is None:
            return None
        access.require(self._node.catalog, caller, server.ref.scope._replace(folder=row.folder), *PERMISSIONS)
        try:
            state = rawjson.value(self._keys.open(row.state, seal_context(run_id))) if row.state else {}
        except BrokenSeal:  # its key has been dropped
            return None
        return StoredRun(run_id, row.status, row.created, row.updated, row.expires, state)

    async def wait(self, call: Invocation, run_id: Any, seconds: float) -> StoredRun | None:
        """The run once it has ended, or as it is after that long. Its progress goes to the client meanwhile."""
        limit = call.server.spec.limits.call or self._node.settings.call_timeout
        until, pause, told = time.monotonic() + min(seconds, limit / 2), _FIRST_PAUSE, {}
        while run := await self.find(call.server, call.caller, run_id):
            if run.progress != told:
                told = run.progress
                await call.progress(told["progress"], told.get("total"), told.get("message"))
            if run.status != "working" or time.monotonic() >= until:
                break
            await asyncio.sleep(min(pause, until - time.monotonic()))
            pause = min(pause * 1.5, _LAST_PAUSE)
        return run

    async def cancel(self, run: StoredRun) -> None:
        """The jobs service sees the change and ends the job. A run that has ended stays as it is."""
        working = sa.update(process_runs).where(_table.id == run.id, _table.status == "working")
        with _reaching_store():
            async with self._node.store.write() as connection:
                await connection.execute(working.values(status="cancelled", updated=time.time()))


@contextmanager
def _reaching_store() -> Iterator[None]:
    try:
        yield
    except UNAVAILABLE:
        raise Failure(STORE_UNAVAILABLE, "The database, which has the state of processes, is unreachable.") from None
