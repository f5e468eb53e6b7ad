"""The programs that deployments are tested with. One conda-forge environment holds them all."""

import functools
from pathlib import Path

from .cache import conda_programs

_PACKAGES = ("etcd", "kubernetes-server=1.34", "kubernetes-helm", "docker-compose", "traefik")


@functools.cache
def tool(name: str) -> Path:
    return conda_programs("kubernetes-1.34", *_PACKAGES) / name
