"""A job's files: a read-only root with an allow-list of the host's, and one tmpfs that holds all that it writes."""

import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from . import host
from .command import Command

PROGRAMS_FOLDER = "/run/job/bin"
_TEMPORARY = {"tmp": "/tmp", "shm": "/dev/shm", "cache": "/cache"}  # an install is mounted over the last
_BYTES_PER_FILE = 4096  # an empty file takes no space, but does take the kernel's memory


class Mounts:
    def __init__(
        self,
        scratch: Path,
        owner: int | None,
        programs: Mapping[str, Path],
        visible: Sequence[str],
        private: Sequence[Path],
    ) -> None:
        """Each job mounts its own tmpfs on the empty folder `scratch`. `owner` is its user, if not the service's."""
        self.scratch, self._owner = scratch, owner
        self._root = _root_options(programs, visible, private)

    def setup_script(self, command: Command) -> str:
        """For a shell in the job's new mount namespace. bubblewrap 0.8 has no overlays, and none limits inodes."""
        limits = f"size={command.space},nr_inodes={command.space // _BYTES_PER_FILE},mode=0700,nosuid,nodev"
        steps = [
            ["mount", "-n", "-t", "tmpfs", "-o", limits, "tmpfs", str(self.scratch)],
            ["cd", str(self.scratch)],
            ["mkdir", "-m", "1777", *_TEMPORARY],
        ]
        owner = f"{self._owner or 0}:{self._owner or 0}"  # without root, the service's user is 0 in that shell
        for index, mount in enumerate(command.mounts):
            if mount.mode == "output":
                steps += [["cp", "-a", str(mount.source), f"{index}"], ["chown", "-hR", owner, f"{index}"]]
            elif mount.mode == "overlay":
                layers = f"lowerdir={index}.lower,upperdir={index}.upper,workdir={index}.work"
                layers += "" if self._owner else ",userxattr"
                steps += [
                    ["ln", "-s", str(mount.source), f"{index}.lower"],  # the option cannot hold every path
                    ["mkdir", f"{index}", f"{index}.upper", f"{index}.work"],
                    ["chown", owner, f"{index}.upper"],
                    ["mount", "-nt", "overlay", "-o", layers, "job", f"{index}"],
                ]
        return "\n".join(map(shlex.join, steps))

    def options(self, command: Command) -> list[str]:
        """For bubblewrap."""
        options = ["--proc", "/proc", "--dev", "/dev"]
        for settings in ("/proc/sys/kernel", "/proc/sys/net"):  # without root, the job's user owns them
            options += ["--ro-bind", settings, settings]
        for name, target in _TEMPORARY.items():
            options += ["--bind", str(self.scratch / name), target]
        options += ["--remount-ro", "/dev", *self._root]
        for index, mount in enumerate(command.mounts):
            if mount.mode == "read":
                options += ["--ro-bind", str(mount.source), mount.target]
            else:
                options += ["--bind", str(self.scratch / str(index)), mount.target]
        return options


def outputs(command: Command, scratch_descriptor: int) -> dict[Path, Path]:
    """The descriptor keeps the tmpfs alive after the command has ended."""
    scratch = Path(f"/proc/{os.getpid()}/fd/{scratch_descriptor}")
    return {mount.source: scratch / str(index) for index, mount in enumerate(command.mounts) if mount.mode == "output"}


def _root_options(programs: Mapping[str, Path], visible: Sequence[str], private: Sequence[Path]) -> list[str]:
    options = []
    readable = host.readable_paths(programs, visible)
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
    options += _parents(Path(PROGRAMS_FOLDER, "name"))
    for name, program in programs.items():
        options += ["--symlink", str(program), f"{PROGRAMS_FOLDER}/{name}"]
    return options


def _parents(path: Path) -> list[str]:
    """By default, bubblewrap makes folders that only their owner may enter."""
    return [option for folder in reversed(path.parents[:-1]) for option in ("--dir", str(folder))]
