"""Starting a command under bubblewrap, or as a plain process."""

import functools
import os
import shlex
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from trunkline_runtime.child import Child

from ..settings import JobsSettings
from . import host

_PROGRAMS = "/run/job/bin"
_ENV_FILE = "/run/job/env"


class Mount(NamedTuple):
    source: Path
    target: str
    writable: bool = False


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    env: Mapping[str, str]
    mounts: Sequence[Mount] = ()
    cwd: str | None = None
    path: Sequence[str] = ()
    """Folders to put first on its `PATH`."""


class Sandbox(Protocol):
    owner: int | None
    """The user that writable mounts must belong to, if that is not the service's."""

    def locate(self, mount: Mount) -> str:
        """Where a command finds the mount."""

    async def spawn(self, command: Command, on_line: Callable[[bytes], None]) -> Child: ...


class Bubblewrap:
    """An empty root with an allow-list of the host's files, and every namespace of its own but the network's."""

    def __init__(self, bwrap: str, settings: JobsSettings, private: Sequence[Path]) -> None:
        self.owner = settings.jobs_uid if os.geteuid() == 0 else None
        uid, gid = (self.owner, self.owner) if self.owner else (os.geteuid(), os.getegid())
        self._files = {
            "/etc/passwd": f"job:x:{uid}:{gid}:job:/tmp:/bin/sh\n",
            "/etc/group": f"job:x:{gid}:\n",
        }
        self._setup = [bwrap, *_namespaces(self.owner), *_file_system(settings, private)]
        limits = [f"--data={settings.jobs_memory}", f"--nproc={settings.jobs_processes}", "--core=0"]
        # A job's variables are set last. Any earlier, `LD_PRELOAD` would run its code before the limits apply.
        self._entry = [*_leave_root(self.owner), "prlimit", *limits, "sh", "-c", f'. {_ENV_FILE} && exec "$@"', "job"]

    def locate(self, mount: Mount) -> str:
        return mount.target

    async def spawn(self, command: Command, on_line: Callable[[bytes], None]) -> Child:
        path = ":".join([*command.path, _PROGRAMS, host.SYSTEM_PATH])
        env = {"PATH": path, "HOME": "/tmp", "USER": "job", **command.env}
        exports = "".join(f"export {shlex.quote(f'{name}={value}')}\n" for name, value in env.items())
        argv = list(self._setup)
        for mount in command.mounts:
            argv += ["--bind" if mount.writable else "--ro-bind", str(mount.source), mount.target]
        with ExitStack() as stack:
            files = self._files | {_ENV_FILE: exports}
            descriptors = {target: stack.enter_context(_in_memory(text)) for target, text in files.items()}
            for target, descriptor in descriptors.items():
                argv += ["--perms", "0444", "--file", str(descriptor), target]
            argv += ["--remount-ro", "/", "--chdir", command.cwd or "/tmp", "--", *self._entry, *command.argv]
            outer = {"PATH": f"{host.SYSTEM_PATH}:/usr/sbin:/sbin"}
            passed = tuple(descriptors.values())
            seal = functools.partial(_inherit_only, passed)
            return await Child.spawn(argv, outer, on_line, pass_fds=passed, preexec_fn=seal, cwd="/")


def _inherit_only(passed: Sequence[int]) -> None:
    """uvloop closes no descriptors for a child, and bubblewrap hands on whatever it is given."""
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        if descriptor > 2 and descriptor not in passed:
            with suppress(OSError):  # the listing's own descriptor is closed by now
                os.set_inheritable(descriptor, False)


def _namespaces(owner: int | None) -> list[str]:
    options = ["--die-with-parent", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"]
    if owner is None:
        return [*options, "--unshare-user"]
    return [*options, "--cap-drop", "ALL", "--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]


def _leave_root(owner: int | None) -> list[str]:
    """Root is exempt from the process limit. The new user namespace makes that limit count this job alone."""
    if owner is None:
        return []
    user = ["setpriv", f"--reuid={owner}", f"--regid={owner}", "--clear-groups", "--inh-caps=-all"]
    return [*user, "unshare", "--map-current-user"]


def _file_system(settings: JobsSettings, private: Sequence[Path]) -> list[str]:
    options = ["--proc", "/proc", "--dev", "/dev"]
    for scratch in ("/tmp", "/dev/shm"):
        options += ["--perms", "1777", "--size", str(settings.jobs_tmp_size), "--tmpfs", scratch]
    options += ["--remount-ro", "/dev"]
    programs = host.find_programs(settings.jobs_commands)
    readable = host.readable_paths(programs, settings.jobs_visible)
    for folder in map(Path, host.SYSTEM_FOLDERS):
        if folder.is_symlink():
            options += ["--symlink", str(folder.readlink()), str(folder)]
        elif folder.exists():
            readable.insert(0, folder)
    for path in readable:
        options += [*_parents(path), "--ro-bind", str(path), str(path)]
        for secret in private:
            if secret.is_relative_to(path.resolve()) and not any(other in secret.parents for other in private):
                inside = str(path / secret.relative_to(path.resolve()))
                cover = ["--tmpfs", inside, "--remount-ro"] if secret.is_dir() else ["--ro-bind", os.devnull]
                options += [*cover, inside]
    options += _parents(Path(_PROGRAMS, "name"))
    for name, program in programs.items():
        options += ["--symlink", str(program), f"{_PROGRAMS}/{name}"]
    return options


def _parents(path: Path) -> list[str]:
    """Left to itself, bubblewrap makes folders that only their owner may enter."""
    return [option for folder in reversed(path.parents[:-1]) for option in ("--dir", str(folder))]


@contextmanager
def _in_memory(text: str) -> Iterator[int]:
    """So that secrets never reach a disk. Some builds of Python, conda-forge's among them, lack `os.memfd_create`."""
    with tempfile.TemporaryFile(dir="/dev/shm") as file:
        file.write(text.encode(errors="replace"))
        file.seek(0)
        yield file.fileno()


class NoSandbox:
    """A job gets a clean environment, and otherwise all that the service's user has."""

    owner: int | None = None

    def __init__(self, settings: JobsSettings) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="trunkline-jobs-")
        directory = Path(self._scratch.name)
        self._programs, self._home = directory / "bin", directory / "home"
        for folder in (self._programs, self._home):
            folder.mkdir()
        for name, program in host.find_programs(settings.jobs_commands).items():
            (self._programs / name).symlink_to(program)

    def locate(self, mount: Mount) -> str:
        return str(mount.source)

    async def spawn(self, command: Command, on_line: Callable[[bytes], None]) -> Child:
        path = os.pathsep.join([*command.path, str(self._programs), os.environ.get("PATH", host.SYSTEM_PATH)])
        env = {"PATH": path, "HOME": str(self._home), **command.env}
        return await Child.spawn(command.argv, env, on_line, cwd=command.cwd or self._home)
