"""Keycloak, from Maven Central: an OpenID Connect provider that is not ours."""

import contextlib
import json
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from .cache import cached, download, program
from .ports import free_port
from .process import Process

VERSION = "26.7.3"
_ADVICE = "install Java 17 and Maven (Debian: default-jre-headless maven)"
_JAVA = {"JAVA_OPTS": "-Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Djava.awt.headless=true"}
_LOCAL = ("--http-enabled=true", "--http-host=127.0.0.1", "--hostname-strict=false", "--cache=local")


def _install(folder: Path) -> None:
    """A built server starts with `--optimized`, in one JVM where `start-dev` takes two."""
    artifact = f"-Dartifact=org.keycloak:keycloak-quarkus-dist:{VERSION}:tar.gz"
    download("Keycloak", program("mvn", _ADVICE), "-B", "dependency:copy", artifact, f"-DoutputDirectory={folder}")
    packed = folder / f"keycloak-quarkus-dist-{VERSION}.tar.gz"
    with tarfile.open(packed) as archive:
        archive.extractall(folder, filter="data")
    packed.unlink()
    home = folder / f"keycloak-{VERSION}"
    subprocess.run([home / "bin/kc.sh", "build", "--db=dev-file"], check=True, stdout=subprocess.DEVNULL)


def _installed() -> Path:
    program("java", _ADVICE)
    return cached(f"keycloak-{VERSION}", _install) / f"keycloak-{VERSION}"


class Keycloak(Process):
    def __init__(self, home: Path, *options: str) -> None:
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        command = [str(home / "bin/kc.sh"), "start", "--optimized", *_LOCAL, f"--http-port={port}", *options]
        super().__init__(command, home.parent / "keycloak.log", _JAVA)

    def wait_ready(self) -> None:
        self.wait_for(lambda: "Listening on" in self.log, timeout=600)


@contextlib.contextmanager
def keycloak(realm: Mapping[str, Any]) -> Iterator[str]:
    """Runs it with a realm imported, and yields the realm's issuer."""
    built = _installed()
    with tempfile.TemporaryDirectory(prefix="trunkline-keycloak-") as folder:
        home = Path(shutil.copytree(built, Path(folder, "home")))
        (home / "data/import").mkdir(parents=True, exist_ok=True)
        (home / f"data/import/{realm['realm']}-realm.json").write_text(json.dumps(realm))
        with Keycloak(home, "--import-realm") as server:
            server.wait_ready()
            yield f"{server.url}/realms/{realm['realm']}"
