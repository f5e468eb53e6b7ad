"""The programs that deployments are tested with."""

import functools
from pathlib import Path

from .cache import cached, conda_programs, download, program

_PACKAGES = ("etcd", "kubernetes-server=1.34", "kubernetes-helm", "docker-compose", "traefik")


@functools.cache
def tool(name: str) -> Path:
    return conda_programs("kubernetes-1.34", *_PACKAGES) / name


def promtool() -> Path:
    """Only Debian's package has it. That is unpacked and not installed, which would start a server on port 9090."""

    def fill(folder: Path) -> None:
        apt = program("apt-get", "promtool is taken from Debian's prometheus package")
        download("promtool", "env", "--chdir", folder, apt, "download", "prometheus")
        download("promtool", "dpkg-deb", "--extract", *folder.glob("*.deb"), folder)

    return cached("prometheus", fill) / "usr/bin/promtool"
