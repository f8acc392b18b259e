"""What the web layer needs from whatever decides: a worker on Kafka, or the gate in one process."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any, Protocol

from phigate.models.messages import Output, Topic
from phigate.scoring.engine import Engine
from phigate.web.admission import Admitted
from phigate.web.log import LogReader
from phigate.web.subscriptions import Subscription


class Backend(Protocol):
    """Everything is called on one event loop. Nothing that it shows may be lost in a crash."""

    @property
    def operator_key(self) -> str | None: ...

    @property
    def folder(self) -> Path:
        """Where the web layer may keep files of its own. They can be rebuilt from `log`."""

    @property
    def log(self) -> LogReader: ...

    @property
    def partitions(self) -> int:
        """How many the whole gate has. `partition_of` gives a world's."""

    async def send(self, events: Sequence[Admitted]) -> None:
        """Returns once all are in the log. Each world's stay in order."""

    def follow(
        self, topics: Collection[Topic], worlds: Collection[str], action: str | None = None
    ) -> AbstractAsyncContextManager[Subscription]:
        """What is published once this is entered. The world `*` means all; `action` picks one action's decisions."""

    async def ask(self, partition: int, reading: str, arguments: Mapping[str, Any]) -> bytes:
        """`READINGS[reading](engine, **arguments)` on the partition's engine, wherever that is. Raises Refusal.

        The engine has taken in the events that were sent before, unless that takes over a second.
        """

    # The rest describes this process alone, for /readyz and /metrics.

    @property
    def not_ready_because(self) -> str | None:
        """A sentence for the operator, or None when the gate is deciding."""

    @property
    def counters(self) -> Mapping[str, int]:
        """Totals since the start, such as `events` and `commits`. One that is missing counts as 0."""

    def measures(self) -> Mapping[str, float]:
        """What it knows of the log's brokers, such as `kafka_stall_seconds`. One that is missing is not shown."""

    def lag(self) -> Mapping[int, int]:
        """By partition, the events that are in the log and not committed yet."""

    def engines(self) -> Mapping[int, Engine]:
        """The engine of each partition that is being decided here."""

    def subscribe(self, listener: Callable[[Sequence[Output], float | None], None]) -> None:
        """Calls `listener` with each commit's outputs, and the seconds that its slowest decision took."""
