"""Apache Kafka in KRaft mode, run from Maven Central's jars."""

import base64
import contextlib
import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Self

from .cache import cached, download, program
from .ports import free_port
from .process import Process

VERSION = "4.4.0"
_ARTIFACTS = [("org.apache.kafka", "kafka_2.13", VERSION), ("org.slf4j", "slf4j-simple", "1.7.36")]
_ADVICE = "install Java 17 and Maven (Debian: default-jre-headless maven), or set TRUNKLINE_TEST_KAFKA to host:port"
_STARTED = "Kafka Server started"


def _fetch_jars(folder: Path) -> None:
    dependencies = "".join(
        f"<dependency><groupId>{group}</groupId><artifactId>{name}</artifactId><version>{version}</version></dependency>"
        for group, name, version in _ARTIFACTS
    )
    pom = folder / "pom.xml"
    pom.write_text(
        "<project><modelVersion>4.0.0</modelVersion><groupId>trunkline</groupId><artifactId>testbed</artifactId>"
        f"<version>0</version><dependencies>{dependencies}</dependencies></project>"
    )
    download("Kafka", program("mvn", _ADVICE), "--batch-mode", "--file", pom, "dependency:copy-dependencies")


def classpath() -> str:
    return f"{cached(f'kafka-{VERSION}', _fetch_jars)}/target/dependency/*"


class Broker(Process):
    def __init__(self, folder: Path, port: int, settings: Mapping[str, object]) -> None:
        folder.mkdir()
        self.port = port
        self.id = int(str(settings["node.id"]))
        self.properties = folder / "broker.properties"
        self.properties.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        self.java = [
            program("java", _ADVICE),
            "-Xmx768m",
            "-XX:+UseSerialGC",
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
            "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
            "-cp",
            classpath(),
        ]
        super().__init__([*self.java, "kafka.Kafka", self.properties], folder / f"{folder.name}.log")
        self._starts_before = 0

    def start(self) -> Self:
        self._starts_before = self.log.count(_STARTED)
        return super().start()

    def wait_ready(self) -> None:
        self.wait_for(lambda: self.log.count(_STARTED) > self._starts_before, timeout=180)

    def restart(self) -> None:
        """SIGKILL if it runs, then start again on the same data."""
        self.kill()
        self.start().wait_ready()


class Kafka:
    """A context manager. Each node is broker and controller.

    `settings` replace the defaults; `{port}`, `{controller_port}` and `{id}` in a value stand for the node's.
    `format_args` go to the storage tool, for `--add-scram`.
    """

    def __init__(
        self, brokers: int = 1, settings: Mapping[str, object] | None = None, format_args: tuple[str, ...] = ()
    ) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="trunkline-kafka-")
        self._format_args = format_args
        nodes = [
            {"id": number, "port": free_port(), "controller_port": free_port()} for number in range(1, brokers + 1)
        ]
        template = {
            "node.id": "{id}",
            "process.roles": "broker,controller",
            "listeners": "PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller_port}",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": ",".join("{id}@127.0.0.1:{controller_port}".format(**node) for node in nodes),
            "log.dirs": f"{self._folder.name}/broker-{{id}}/data",
            "log.index.size.max.bytes": 2**20,
            "auto.create.topics.enable": "false",
            "group.initial.rebalance.delay.ms": 0,
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": min(brokers, 3),
            **(settings or {}),
        }
        self.brokers = [
            Broker(
                Path(self._folder.name, f"broker-{node['id']}"),
                node["port"],
                {key: str(value).format(**node) for key, value in template.items()},
            )
            for node in nodes
        ]
        self.bootstrap = ",".join(f"127.0.0.1:{broker.port}" for broker in self.brokers)

    def __enter__(self) -> Self:
        cluster_id = base64.b32encode(os.urandom(20)).decode()[:21] + "A"
        try:
            for broker in self.brokers:
                tool = [*broker.java, "kafka.tools.StorageTool", "format", "-t", cluster_id, "-c", broker.properties]
                subprocess.run([*map(str, tool), *self._format_args], check=True, stdout=subprocess.DEVNULL)
                broker.start()
            for broker in self.brokers:
                broker.wait_ready()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for broker in self.brokers:
            broker.kill()
        self._folder.cleanup()


@contextlib.contextmanager
def kafka_bootstrap() -> Iterator[str]:
    """The brokers that `TRUNKLINE_TEST_KAFKA` names, or else one of our own."""
    if named := os.environ.get("TRUNKLINE_TEST_KAFKA"):
        yield named
        return
    with Kafka() as kafka:
        yield kafka.bootstrap
