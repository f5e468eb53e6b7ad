"""Downloads that outlive a run, in the user's cache folder."""

import fcntl
import os
import shutil
import subprocess
import sys
import zlib
from collections.abc import Callable
from pathlib import Path

from .guard import check_allowed


class Missing(Exception):
    """A component cannot be had on this machine. The text says what to install."""


def cached(name: str, fill: Callable[[Path], object]) -> Path:
    """The folder `name`, which `fill` is called to fill once, however many processes ask at the same time."""
    check_allowed(f"the download {name}")
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "trunkline-testbed"
    root.mkdir(parents=True, exist_ok=True)
    folder, complete = root / name, root / f"{name}.complete"
    with (root / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (complete.exists() and folder.exists()):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            fill(folder)
            complete.touch()
    return folder


def program(name: str, advice: str) -> str:
    if found := shutil.which(name):
        return found
    raise Missing(f"{name} is not on PATH: {advice}")


def download(what: str, *command: str | Path, env: dict[str, str] | None = None) -> None:
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}), check=False)
    if done.returncode:
        raise Missing(f"could not download {what}:\n{(done.stdout + done.stderr)[-2000:]}")


def conda_programs(name: str, *packages: str) -> Path:
    """The `bin` folder of a cached environment that holds `packages` from conda-forge."""

    def fill(folder: Path) -> None:
        micromamba = program("micromamba", f"install it, to have {', '.join(packages)} fetched")
        download(name, micromamba, "create", "--yes", "--prefix", folder / "env", "-c", "conda-forge", *packages)

    return cached(name, fill) / "env/bin"


def virtualenv(name: str, *requirements: str, python: str | Path = sys.executable) -> Path:
    """The interpreter of a cached environment that holds `requirements`. Each `python` has its own."""

    def fill(folder: Path) -> None:
        uv = (sys.executable, "-m", "uv")
        download(name, *uv, "venv", "--python", python, folder)
        download(name, *uv, "pip", "install", "--compile-bytecode", "--python", folder / "bin/python", *requirements)

    base = zlib.crc32(bytes(Path(python).resolve()))
    return cached(f"{name}-{base:08x}", fill) / "bin/python"
