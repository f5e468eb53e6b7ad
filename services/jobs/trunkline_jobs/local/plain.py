"""Running a command as a plain process, where the operator has switched the sandbox off."""

import os
import tempfile
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

from trunkline_runtime.process.child import Child

from . import host
from .command import Command, Mount, Running


class NoSandbox:
    """A job gets a clean environment, and otherwise all that the service's user has."""

    isolated = False

    def __init__(self, programs: Mapping[str, Path]) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="trunkline-jobs-")
        directory = Path(self._scratch.name)
        self._programs, self._home = directory / "bin", directory / "home"
        for folder in (self._programs, self._home):
            folder.mkdir()
        for name, program in programs.items():
            (self._programs / name).symlink_to(program)

    def locate(self, mount: Mount) -> str:
        return str(mount.source)

    @asynccontextmanager
    async def run(self, command: Command, on_line: Callable[[bytes], None]) -> AsyncIterator[Running]:
        path = os.pathsep.join([*command.path, str(self._programs), os.environ.get("PATH", host.SYSTEM_PATH)])
        env = {"PATH": path, "HOME": str(self._home), **command.env}
        child = await Child.spawn(command.argv, env, on_line, cwd=command.cwd or self._home)
        try:
            yield Running(child, {})
        finally:
            await child.stop("closed")
