"""Agent frameworks that are built on `mcp` 1.x, in an environment of their own."""

import zlib
from pathlib import Path

from .cache import virtualenv

_PINS = Path(__file__).with_name("agent_frameworks.txt")


def frameworks_python() -> Path:
    return virtualenv(f"agent-frameworks-{zlib.crc32(_PINS.read_bytes()):08x}", "--requirement", str(_PINS))
