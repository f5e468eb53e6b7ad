"""The folders that outlive a job. Each belongs to one folder of one organization, and no other's jobs see it.

ROOT/ORG/FOLDER-UID/server-SLUG/      uv's and npm's caches for a command server
ROOT/ORG/FOLDER-UID/package-NAME/     the same for all versions of a package
ROOT/ORG/FOLDER-UID/DIGEST/           a version's files and its virtual environment
"""

import asyncio
import fcntl
import os
import shutil
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from ..recipe import Recipe


class Caches:
    def __init__(self, root: Path, owner: int | None) -> None:
        self._root, self._owner = root, owner

    def downloads(self, recipe: Recipe) -> Path:
        """Jobs write to it, so sharing it would let one server change what another runs."""
        package = recipe.package
        return self.use(recipe, f"package-{package.spec.name.lower()}" if package else f"server-{recipe.name}")

    def use(self, recipe: Recipe, name: str) -> Path:
        """Make the entry if need be, and note that it is in use. Jobs are given folders inside it, never itself."""
        self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
        entry = self._root / recipe.folder.org / recipe.folder_uid / name
        entry.mkdir(parents=True, exist_ok=True)
        os.utime(entry)
        return entry

    def hand_over(self, folder: Path) -> Path:
        """Make a folder that no job has written to, with all that is in it, writable for jobs."""
        folder.mkdir(exist_ok=True)
        if self._owner is not None:
            for path in (*folder.rglob("*"), folder):
                os.chown(path, self._owner, self._owner, follow_symlinks=False)
        return folder

    def expire(self, retention: float) -> None:
        """Downloads go last: every job uses them, and an install may depend on a Python kept there."""
        for entry in list(self._root.glob("*/*/*")):
            with suppress(OSError):  # another instance may share the root
                if entry.stat().st_mtime < time.time() - retention:
                    doomed = entry.rename(entry.with_name(f"expired-{os.urandom(8).hex()}"))
                    shutil.rmtree(doomed)


@asynccontextmanager
async def locked(entry: Path) -> AsyncIterator[None]:
    """Keeps out other tasks, and other instances that share the root."""
    descriptor = os.open(entry / "lock", os.O_CREAT | os.O_RDWR, 0o600)
    try:
        while not _try_lock(descriptor):  # noqa: ASYNC110 - nothing signals another process's unlock
            await asyncio.sleep(0.1)
        yield
    finally:
        os.close(descriptor)


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
