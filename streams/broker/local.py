"""Starts and stops one Apache Kafka process that is both broker and KRaft controller."""

import base64
import os
import socket
import subprocess
import sys
import time
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from phigate.models.errors import InputError, PhigateError
from phigate.streams.broker import lifeline
from phigate.streams.broker.jars import kafka_jars
from phigate.streams.broker.java import find_java

HOST = "127.0.0.1"
START_TIMEOUT_SECONDS = 180
_STARTED = "Kafka Server started"

_JAVA_OPTIONS = (
    "-Xms128m",
    "-Xmx768m",
    "-XX:+UseSerialGC",
    "-Xmn64m",
    "-Djava.awt.headless=true",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=yyyy-MM-dd'T'HH:mm:ss.SSSZ",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
)

_SINGLE_NODE = {
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    # A topic made by a stray producer would have the wrong partition count and timestamp type.
    "auto.create.topics.enable": "false",
    "group.initial.rebalance.delay.ms": "0",
    "group.min.session.timeout.ms": "1000",
    # No other replica to wait for, so the coordinator gains nothing by holding a write back.
    "group.coordinator.append.linger.ms": "0",
    "offsets.topic.num.partitions": "1",
    "offsets.topic.replication.factor": "1",
    "transaction.state.log.num.partitions": "1",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "share.coordinator.state.topic.replication.factor": "1",
    "share.coordinator.state.topic.min.isr": "1",
    "log.cleaner.dedupe.buffer.size": str(32 << 20),
    "num.network.threads": "2",
    "num.io.threads": "4",
    # After a crash, the broker may register again only when its last session has expired.
    "broker.heartbeat.interval.ms": "500",
    "broker.session.timeout.ms": "6000",
}


def free_port() -> int:
    """A loopback port that nothing listens on now."""
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


class Quorum(NamedTuple):
    """What the nodes of one cluster share. Node N, counted from 1, has its controller on the Nth port."""

    cluster_id: str
    controller_ports: list[int]

    @classmethod
    def of(cls, nodes: int) -> Self:
        cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        return cls(cluster_id, [free_port() for _ in range(nodes)])


class LocalBroker:
    """Apache Kafka on loopback, with its topics under `data`. It never outlives the process that started it.

    `port` 0 picks a free one. `config` adds to or replaces the server's properties, and `listeners` adds listeners
    as {security protocol: port}. Use it as a context manager, or call `start` and `stop`. `LocalCluster` gives the
    other arguments.
    """

    def __init__(
        self,
        data: Path | str,
        port: int = 0,
        *,
        config: Mapping[str, str] | None = None,
        listeners: Mapping[str, int] | None = None,
        node: int = 1,
        quorum: Quorum | None = None,
        java_options: Sequence[str] = (),
    ) -> None:
        self.data = Path(data).resolve()
        self.port = port or free_port()
        self.log_file = self.data / "kafka.log"
        self.node = node
        self._quorum = quorum
        self._java_options = [*_JAVA_OPTIONS, *java_options]
        self._config = dict(config or {})
        self._listeners = {"PLAINTEXT": self.port, **(listeners or {})}
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def address(self) -> str:
        """HOST:PORT, as `--broker` takes it."""
        return f"{HOST}:{self.port}"

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    @property
    def pid(self) -> int | None:
        """Of the small process that supervises the broker's JVM."""
        return self._process.pid if self._process else None

    def start(self) -> Self:
        """Returns when the broker takes requests. Topics that `data` already holds are kept."""
        self._check_port()
        java = [str(find_java()), *self._java_options, "-cp", os.pathsep.join(map(str, kafka_jars()))]
        quorum = self._quorum or Quorum.of(1)
        properties = self._write_properties(quorum)
        if not (self.data / "logs" / "meta.properties").exists():
            self._format(java, properties, quorum.cluster_id)
        with self.log_file.open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", lifeline.__file__, *java, "kafka.Kafka", properties],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                # Ctrl-C must reach the owner alone, so that it can stop its workers before their broker.
                start_new_session=True,
            )
        try:
            self._wait_until_started()
        except BaseException:
            self.kill()
            raise
        return self

    def stop(self) -> None:
        """Shuts the broker down cleanly."""
        self._end(None)

    def kill(self) -> None:
        """Ends the broker at once, as a crash would."""
        self._end(lifeline.KILL)

    def freeze(self) -> None:
        """Suspends the broker until `thaw`. Its sockets stay open, as in a long pause for garbage collection."""
        self._tell(lifeline.FREEZE)

    def thaw(self) -> None:
        self._tell(lifeline.THAW)

    def restart(self) -> None:
        """Stops the broker and starts it again with the same topics and address."""
        self.stop()
        self.start()

    def wait(self) -> None:
        """Blocks while the broker runs, and raises if it ends by itself."""
        if self._process is not None:
            self._process.wait()
            raise self._failure("stopped")

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _tell(self, message: bytes) -> None:
        if self._process is not None and self._process.stdin is not None:
            self._process.stdin.write(message)

    def _end(self, message: bytes | None) -> None:
        if self._process is not None:
            self._process.communicate(message)
            self._process = None

    def _check_port(self) -> None:
        try:
            socket.create_server((HOST, self.port)).close()
        except OSError as error:
            raise InputError(f"cannot listen on {self.address}: {os.strerror(error.errno or 0)}") from error

    def _write_properties(self, quorum: Quorum) -> Path:
        controllers = {node: f"{HOST}:{port}" for node, port in enumerate(quorum.controller_ports, 1)}
        listeners = ",".join(f"{protocol}://{HOST}:{port}" for protocol, port in self._listeners.items())
        settings = {
            **_SINGLE_NODE,
            "node.id": str(self.node),
            "log.dirs": str(self.data / "logs"),
            "controller.quorum.voters": ",".join(f"{node}@{address}" for node, address in controllers.items()),
            "listeners": f"{listeners},CONTROLLER://{controllers[self.node]}",
            "advertised.listeners": listeners,
            "listener.security.protocol.map": ",".join(
                ["CONTROLLER:PLAINTEXT", *(f"{p}:{p}" for p in self._listeners)]
            ),
            **self._config,
        }
        path = self.data / "server.properties"
        try:
            self.data.mkdir(parents=True, exist_ok=True)
            path.write_text("".join(f"{key}={_escaped(value)}\n" for key, value in settings.items()), encoding="ascii")
        except OSError as error:
            raise InputError(f"cannot keep the broker's data in {self.data}: {error.strerror}") from error
        return path

    def _format(self, java: list[str], properties: Path, cluster: str) -> None:
        command = [*java, "-XX:TieredStopAtLevel=1", "kafka.tools.StorageTool", "format", f"--cluster-id={cluster}"]
        with self.log_file.open("wb") as log:
            if subprocess.run([*command, "--config", properties], stdout=log, stderr=log).returncode:
                raise self._failure("could not prepare its storage")

    def _wait_until_started(self) -> None:
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while _STARTED not in self._log():
            if not self.running or time.monotonic() > deadline:
                raise self._failure("did not start")
            time.sleep(0.05)

    def _log(self) -> str:
        return self.log_file.read_text(encoding="utf-8", errors="replace")

    def _failure(self, what: str) -> PhigateError:
        causes = [line.strip() for line in self._log().splitlines() if "Exception" in line and line[0] != "\t"]
        return PhigateError(f"Kafka {what}{': ' + causes[-1] if causes else ''} (see {self.log_file})")


def _escaped(value: str) -> str:
    """Java reads a properties file as Latin-1, with UTF-16 escapes for everything else."""
    units = memoryview(value.encode("utf-16")).cast("H")[1:]
    return "".join(chr(unit) if 32 <= unit < 127 and chr(unit) != "\\" else f"\\u{unit:04x}" for unit in units)
