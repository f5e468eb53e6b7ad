"""The programs that deployments are tested with. One conda-forge environment holds them all."""

import functools
from pathlib import Path

from .cache import cached, download, program

_PACKAGES = ("etcd", "kubernetes-server=1.34", "kubernetes-helm", "docker-compose", "traefik")


def _install(folder: Path) -> None:
    micromamba = program("micromamba", "install it, to have Kubernetes, Helm and Compose fetched")
    download("Kubernetes", micromamba, "create", "--yes", "--prefix", folder / "env", "-c", "conda-forge", *_PACKAGES)


@functools.cache
def tool(name: str) -> Path:
    return cached("kubernetes-1.34", _install) / "env/bin" / name
