"""Readies a recipe's command: installs what it needs, in the sandbox and once, however many jobs ask together."""

import asyncio
import hashlib
import shutil
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from pathlib import Path

from trunkline_common.errors import Reason, Refusal
from trunkline_common.packages.archive import Archive
from trunkline_common.packages.files import read_package
from trunkline_common.resources.base import Resource
from trunkline_common.resources.kinds.processes import PackageSpec
from trunkline_common.resources.secrets import looks_secret
from trunkline_common.store.database import Store
from trunkline_common.units import format_duration
from trunkline_runtime.background import Background
from trunkline_runtime.network_env import passed_on

from ..installing import QUIET, install_steps
from ..log import JobLog
from ..recipe import Recipe
from ..settings import JobsSettings
from .caches import Caches, locked
from .sandbox import Command, Mount, Sandbox

INSTALL_FAILED = Reason("install_failed", 502, "The server's package or its dependencies could not be installed.")


class Installs:
    def __init__(self, sandbox: Sandbox, caches: Caches, store: Store, settings: JobsSettings) -> None:
        self._sandbox, self._caches, self._store, self._settings = sandbox, caches, store, settings
        self._passed_on = passed_on(settings.jobs_pass_env)
        self._running: dict[Path, tuple[asyncio.Task[None], list[JobLog]]] = {}
        self._background = Background()

    async def ready(self, recipe: Recipe, log: JobLog) -> Command:
        """The command, without the job's identity. A caller that gives up does not interrupt an install."""
        log.hide(self._passed_on.get(name, "") for name in self._settings.jobs_pass_env if looks_secret(name, ""))
        downloads = self._caches.downloads(recipe)
        cache = Mount(downloads / "files", "/cache", writable=True)
        if not cache.source.exists():
            self._caches.hand_over(cache.source)
        inside = self._sandbox.locate(cache)
        places = {"npm_config_cache": "npm", "UV_CACHE_DIR": "uv", "UV_PYTHON_INSTALL_DIR": "python"}
        env = QUIET | self._passed_on | {name: f"{inside}/{place}" for name, place in places.items()} | recipe.env
        command = Command(recipe.command, env, [cache])
        if recipe.package:
            return await self._ready_package(recipe, recipe.package, command, log)
        if packages := npx_packages(recipe.command):
            # Two `npx` that install one package at once, or one that is killed meanwhile, leave it broken for good.
            argv = ["npx", *(f"--package={name}" for name in packages), "--call", "true"]
            marker = downloads / f"npx-{hashlib.sha256(repr(packages).encode()).hexdigest()}"
            await self._once(marker, recipe, log, lambda on_line: self._run(replace(command, argv=argv), on_line))
        return command

    async def stop(self) -> None:
        await self._background.cancel()

    async def _ready_package(
        self, recipe: Recipe, package: Resource[PackageSpec], base: Command, log: JobLog
    ) -> Command:
        entry = self._caches.use(recipe, package.spec.digest)
        app, venv = Mount(entry / "app", "/app"), Mount(entry / "venv", "/venv")
        inside = self._sandbox.locate(venv)
        env = {**base.env, "VIRTUAL_ENV": inside, "UV_PROJECT_ENVIRONMENT": inside}
        command = replace(base, env=env, cwd=self._sandbox.locate(app), path=[f"{inside}/bin"])

        async def install(on_line: Callable[[bytes], None]) -> None:
            await asyncio.to_thread(self._unpack, await read_package(self._store, package), app.source, venv.source)
            writable = [*base.mounts, app._replace(writable=True), venv._replace(writable=True)]
            for argv in install_steps(app.source, inside):
                await self._run(replace(command, argv=argv, mounts=writable), on_line)

        await self._once(entry / "installed", recipe, log, install)
        return replace(command, env=env | {"UV_NO_SYNC": "1"}, mounts=[*base.mounts, app, venv])

    def _unpack(self, data: bytes, app: Path, venv: Path) -> None:
        for folder in (app, venv):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
        Archive(data).unpack(app)
        for folder in (app, venv):
            self._caches.hand_over(folder)

    async def _once(
        self, marker: Path, recipe: Recipe, log: JobLog, install: Callable[[Callable[[bytes], None]], Awaitable[None]]
    ) -> None:
        if await asyncio.to_thread(marker.exists):
            return
        logs: list[JobLog] = []

        def on_line(line: bytes) -> None:
            for waiting in logs:
                waiting.hide(recipe.secrets)  # the install has the variables of whichever job began it
                waiting.add(line)

        async def run() -> None:
            limit = self._settings.jobs_install_timeout
            try:
                async with asyncio.timeout(limit), locked(marker.parent):
                    if not await asyncio.to_thread(marker.exists):
                        await install(on_line)
                        await asyncio.to_thread(marker.touch)
            except TimeoutError:
                text = f"Installing took over {format_duration(limit)} (TRUNKLINE_JOBS_INSTALL_TIMEOUT)."
                raise Refusal(INSTALL_FAILED, text) from None
            finally:
                del self._running[marker]

        if marker not in self._running:
            self._running[marker] = self._background.start(run()), logs
        task, shared_logs = self._running[marker]
        shared_logs.append(log)
        try:
            await asyncio.wait([task])
            task.result()
        finally:
            shared_logs.remove(log)

    async def _run(self, command: Command, on_line: Callable[[bytes], None]) -> None:
        child = await self._sandbox.spawn(command, on_line)
        try:
            child.stdin.close()
            while await child.stdout.read(2**16):
                pass
        finally:
            await child.stop("closed")
        if child.exit_code != 0:
            text = f"The server could not be installed: {command.argv[0]} ended with status {child.exit_code}."
            raise Refusal(INSTALL_FAILED, text)


def npx_packages(argv: Sequence[str]) -> list[str]:
    """What an `npx` command installs. Empty for another command, or if it has an option that could change that."""
    if argv[0] != "npx":
        return []
    named: list[str] = []
    words = iter(argv[1:])
    for word in words:
        if word in ("-p", "--package"):
            named.append(next(words, ""))
        elif word.startswith("--package="):
            named.append(word.removeprefix("--package="))
        elif not word.startswith("-"):
            return named or [word]
        elif word not in ("-y", "--yes", "-q", "--quiet", "--silent", "--"):
            break
    return []
