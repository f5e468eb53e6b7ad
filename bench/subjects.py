"""The things that are measured. Each starts afresh, in front of a given server."""

import contextlib
import secrets
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jwt
import psutil

from testbed.cache import virtualenv
from testbed.cluster import REMOTE_ONLY, Cluster
from testbed.deployment import Deployment, Manifest, Up, merge
from testbed.ports import free_port, is_listening
from testbed.process import Process

from .load import Target
from .run import Bench

FASTMCP = "4.2.10"
ECHO = (sys.executable, str(Path(__file__).with_name("echo.py")))
FOLDER_KEY = "be0c4000-0000-4000-8000-000000000001"


@dataclass
class Subject:
    target: Target
    pids: list[int]
    """The processes whose CPU and memory count, with their descendants."""
    start_seconds: float
    broker_pids: list[int] = field(default_factory=list)


@contextlib.contextmanager
def _server(
    bench: Bench, command: Sequence[str | Path], port: int, token: str | None = None, **env: str
) -> Iterator[Subject]:
    began = time.perf_counter()
    with Process(command, bench.folder / f"server-{port}.log", {"PYTHONSAFEPATH": "1", **env}) as process:
        process.wait_for(lambda: is_listening(port))
        yield Subject(Target(f"http://127.0.0.1:{port}/mcp", token), [process.pid], time.perf_counter() - began)


def direct(bench: Bench) -> contextlib.AbstractContextManager[Subject]:
    """The echo server itself."""
    port = free_port()
    return _server(bench, [*ECHO, str(port)], port)


def fastmcp(bench: Bench, *upstream: str) -> contextlib.AbstractContextManager[Subject]:
    """`upstream` is a URL, or a command and its arguments."""
    python = virtualenv(f"fastmcp-{FASTMCP}", f"fastmcp=={FASTMCP}", "uvloop", "httptools")
    port, key = free_port(), secrets.token_hex(32)
    token = jwt.encode({"sub": "bench", "exp": int(time.time()) + 3600}, key, "HS256")
    command: list[str | Path] = [python, Path(__file__).with_name("fastmcp_proxy.py"), str(port), key, *upstream]
    quiet = {"FASTMCP_CHECK_FOR_UPDATES": "off", "FASTMCP_TELEMETRY_MODE": "off", "FASTMCP_LOG_LEVEL": "WARNING"}
    return _server(bench, command, port, token, **quiet)


def manifest_for(server: Mapping[str, Any], **folder: Any) -> Manifest:
    """A first manifest in which the admin app may call `server` under the slug `echo`."""
    content = {"key": FOLDER_KEY, "roles": {"Automation User": ["app:root"]}, "servers": {"echo": dict(server)}}
    return {"tenants": {"default": {"folders": {"Bench": merge(content, folder)}}}}


def subject_of(deployment: Deployment, start_seconds: float = 0) -> Subject:
    """For a deployment started from `manifest_for`. The load goes straight to the first gateway."""
    url = f"{deployment.replicas_of('gateway')[0].url}/{deployment.org}/default/agenthub_/mcp/{FOLDER_KEY}/echo"
    return Subject(Target(url, deployment.token()), [replica.pid for replica in deployment.replicas], start_seconds)


@contextlib.contextmanager
def up(server: Mapping[str, Any], env: Mapping[str, str] | None = None) -> Iterator[Subject]:
    """Its start time is that of a first start, which creates the database and the keys."""
    began = time.perf_counter()
    with Up(manifest_for(server), env) as deployment:
        yield subject_of(deployment, time.perf_counter() - began)


@contextlib.contextmanager
def cluster(
    bench: Bench,
    server: Mapping[str, Any],
    env: Mapping[str, str] | None = None,
    services: Mapping[str, int] = REMOTE_ONLY,
) -> Iterator[Subject]:
    """Every service counts, auth and control too. Its start time includes `trunkline migrate`."""
    kafka, postgres = bench.kafka, bench.postgres
    began = time.perf_counter()
    with Cluster(kafka, postgres, services, manifest_for(server), env) as deployment:
        subject = subject_of(deployment, time.perf_counter() - began)
        ports = {int(address.rpartition(":")[2]) for address in kafka.split(",")}
        listening = [link for link in psutil.net_connections("tcp") if link.status == psutil.CONN_LISTEN]
        subject.broker_pids = [link.pid for link in listening if link.pid and link.laddr and link.laddr[1] in ports]
        yield subject
