"""Loopback ports that no other run on this machine will take."""

import fcntl
import os
import random
import socket
import tempfile
from pathlib import Path

# Below the kernel's ephemeral range, so that an outgoing connection cannot take a port while its server restarts.
_PORTS = range(20_000, 32_000)
_claims = (Path(tempfile.gettempdir()) / f"trunkline-ports-{os.getuid()}.lock").open("w")
_ours: set[int] = set()


def free_port() -> int:
    """A port that stays claimed, by a lock on one byte of a shared file, until this process ends."""
    for port in random.SystemRandom().sample(_PORTS, 500):
        if port in _ours:
            continue
        try:
            fcntl.lockf(_claims, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, port)
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
        except OSError:
            continue
        _ours.add(port)
        return port
    raise RuntimeError("no free port")


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
