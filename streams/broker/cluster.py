"""Three Kafka nodes on loopback, for tests and benchmarks of failover."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

from phigate.streams.broker.jars import kafka_jars
from phigate.streams.broker.local import LocalBroker, Quorum

NODES = 3
# Three JVMs share the machine with what they serve, so each has a small heap and only the quick compiler.
_JAVA_OPTIONS = ("-Xms64m", "-Xmx384m", "-Xmn32m", "-XX:TieredStopAtLevel=1")
_REPLICATED = {
    "offsets.topic.replication.factor": "3",
    "transaction.state.log.replication.factor": "3",
    "transaction.state.log.min.isr": "2",
    "log.cleaner.dedupe.buffer.size": str(8 << 20),
}


class LocalCluster:
    """Each of `brokers` is a broker and a controller, so any one may fail. Its data lasts only as long as this object.

    `config` adds to or replaces every node's properties. Use it as a context manager.
    """

    def __init__(self, data: Path | str, *, config: Mapping[str, str] | None = None) -> None:
        quorum, config = Quorum.of(NODES), {**_REPLICATED, **(config or {})}
        self.brokers = [
            LocalBroker(Path(data, f"node-{node}"), config=config, node=node, quorum=quorum, java_options=_JAVA_OPTIONS)
            for node in range(1, NODES + 1)
        ]

    @property
    def address(self) -> str:
        """All the brokers, as `--broker` takes them."""
        return ",".join(broker.address for broker in self.brokers)

    def __enter__(self) -> Self:
        kafka_jars()
        try:
            # Together, since no node starts until a majority of the controllers is up.
            self._on_all(LocalBroker.start)
        except BaseException:
            self._on_all(LocalBroker.kill)
            raise
        return self

    def __exit__(self, *_: object) -> None:
        # A clean shutdown of the last node would wait for a majority that is gone.
        self._on_all(LocalBroker.kill)

    def _on_all(self, act: Callable[[LocalBroker], object]) -> None:
        with ThreadPoolExecutor(NODES) as threads:
            list(threads.map(act, self.brokers))
