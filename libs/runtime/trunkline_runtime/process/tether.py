"""Ends a child's process group if this process dies without cleaning up, as on SIGKILL."""

import asyncio
import subprocess

# The kernel closes our end of the watcher's input however we die. Unlike PR_SET_PDEATHSIG, that works on macOS too,
# and the signal reaches what the child has started.
_WATCHER = 'read -r _ || kill -s KILL -- "-$0"'


def tether(group: int, exited: asyncio.Future[None]) -> None:
    """Watch the group until its leader has `exited`."""
    watcher = subprocess.Popen(
        ["/bin/sh", "-c", _WATCHER, str(group)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={},
        start_new_session=True,
    )

    def release(_: object) -> None:
        watcher.kill()
        watcher.communicate()

    exited.add_done_callback(release)
