"""Starts recorded, sandboxed jobs on this machine."""

import asyncio
import logging
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from trunkline_common.errors import Failure, Refusal, SettingsError
from trunkline_common.node import Node
from trunkline_common.store.jobs import JobEnding
from trunkline_runtime.child import Child
from trunkline_runtime.hosted import HostedEndpoint
from trunkline_runtime.process import Claim

from ..backend import ServerJobs
from ..job import Job
from ..ledger import Ledger
from ..recipe import Recipe
from ..settings import JobsSettings
from . import host
from .caches import Caches
from .installs import Installs
from .sandbox import Bubblewrap, Command, NoSandbox, Sandbox

if TYPE_CHECKING:
    from trunkline_common.tokens import Caller

log = logging.getLogger(__name__)


class LocalJob:
    """A `JobProcess`."""

    def __init__(self, job: Job, child: Child) -> None:
        self.job, self.stdin, self.stdout = job, child.stdin, child.stdout
        self._child = child
        self._killing: asyncio.Task[None] | None = None
        job.stop_asked.add_done_callback(self._kill)

    def claim(self, claim: Claim) -> None:
        self.job.run(claim.caller)

    def log(self, line: bytes) -> None:
        self.job.log.add(line)

    def details(self, caller: "Caller | None") -> dict[str, Any]:
        return self._child.details(caller) | self.job.details(caller)

    async def stop(self, ending: JobEnding) -> None:
        try:
            await (self._killing or self._child.stop("closed"))
        finally:
            self.job.end(ending, self._child.exit_code)

    def _kill(self, _: object) -> None:
        if self.job.ended is None:
            self._killing = asyncio.create_task(self._child.stop("closed"))


class LocalBackend:
    def __init__(self, node: Node, settings: JobsSettings, ledger: Ledger) -> None:
        self._node, self._settings, self._ledger = node, settings, ledger
        self._installs: Installs | None = None

    async def start(self) -> None:
        settings, data = self._settings, self._node.settings.data_dir
        root = settings.jobs_cache_dir or (data and data / "jobs")
        self._scratch = None if root else tempfile.TemporaryDirectory(prefix="trunkline-jobs-")
        root = Path.cwd() / (self._scratch.name if self._scratch else root or "")
        self._sandbox = await self._choose_sandbox(root)
        self._caches = Caches(root, self._sandbox.owner)
        self._installs = Installs(self._sandbox, self._caches, self._node.store, settings)

    async def _choose_sandbox(self, root: Path) -> Sandbox:
        settings = self._settings
        if settings.jobs_sandbox == "off":
            why = "TRUNKLINE_JOBS_SANDBOX is off"
        elif bwrap := shutil.which("bwrap"):
            database = sa.make_url(self._node.settings.database_url.get_secret_value()).database
            file = Path(database) if database and self._node.store.is_sqlite else None
            await asyncio.to_thread(root.mkdir, mode=0o700, parents=True, exist_ok=True)
            private = host.private_paths(root, self._node.settings.data_dir, file)
            sandbox = await asyncio.to_thread(Bubblewrap, bwrap, settings, private)
            trial = await sandbox.spawn(Command(["true"], {}), lambda _: None)
            await trial.stdout.read()
            await trial.stop("closed")
            if trial.exit_code == 0:
                return sandbox
            why = f"bubblewrap does not work here ({trial.tail.decode(errors='replace').strip()})"
        else:
            why = "bubblewrap is not installed"
        if settings.jobs_sandbox == "required":
            raise SettingsError(f"{why}. Set TRUNKLINE_JOBS_SANDBOX=off to run jobs as plain processes.")
        log.warning("jobs run as plain processes, which can read this service's files and keys: %s", why)
        return await asyncio.to_thread(NoSandbox, settings)

    def serve(self, recipe: Recipe, on_change: Callable[[], None]) -> ServerJobs:
        return HostedEndpoint(_Launcher(self, recipe), recipe.limits, recipe.url, on_change)

    async def launch(self, recipe: Recipe, caller: "Caller | None") -> LocalJob:
        assert self._installs, "the backend has not started"
        job = self._ledger.open(recipe, caller)
        try:
            command = await job.unless_stopped(self._installs.ready(recipe, job.log))
            command = replace(command, env={**await job.identity(), **command.env})
            child = await self._sandbox.spawn(command, job.log.add)
        except Failure as failure:
            job.log.add(str(failure).encode())
            job.end("failed_to_start")
            raise Refusal(failure.reason, str(failure), data=job.details(caller)) from None
        except BaseException as error:
            job.end("closed" if isinstance(error, asyncio.CancelledError) else "failed_to_start")
            raise
        job.run(caller)
        return LocalJob(job, child)

    async def tidy(self) -> None:
        await asyncio.to_thread(self._caches.expire, self._settings.jobs_cache_retention)

    async def stop(self) -> None:
        if self._installs:
            await self._installs.stop()


@dataclass(frozen=True)
class _Launcher:
    backend: LocalBackend
    recipe: Recipe

    async def launch(self, claim: Claim | None) -> LocalJob:
        return await self.backend.launch(self.recipe, claim.caller if claim else None)
