"""ToolHive's bare proxy, as the mark of compiled code. It is built from source, which takes minutes and needs Go."""

import contextlib
import shutil
from pathlib import Path

from testbed.cache import cached, download, program
from testbed.ports import free_port

from ..run import Bench
from ..subjects import Subject, listening

VERSION = "0.47.0"
NAME = f"ToolHive {VERSION}, no token check"


def _build(folder: Path) -> None:
    go = (program("go", "install Go 1.26 or later"), "-C", folder)
    shutil.copy(Path(__file__).with_suffix(".go"), folder)
    (folder / "go.mod").write_text(f"module proxy\n\ngo 1.26.0\n\nrequire github.com/stacklok/toolhive v{VERSION}\n")
    download("ToolHive", *go, "build", "-mod=mod", "-o", "proxy", ".")


def executable() -> Path:
    return cached(f"toolhive-{VERSION}", _build) / "proxy"


def start(bench: Bench, upstream: str) -> contextlib.AbstractContextManager[Subject]:
    port = free_port()
    return listening(bench, [executable(), str(port), upstream.removesuffix("/mcp")], port)
