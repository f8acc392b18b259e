"""What the web layer needs from whatever decides: a worker on Kafka, or the gate in one process."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

from phigate.models.errors import PhigateError
from phigate.models.messages import Output, Topic
from phigate.scoring.engine import Engine
from phigate.web.admission import Admitted
from phigate.web.subscriptions import Subscription


class Logged(NamedTuple):
    """An event as it was sent, or a message as it was published. `at` is the log's time, in seconds since 1970."""

    topic: Literal["events"] | Topic
    at: float
    body: bytes


class Stretch(NamedTuple):
    """Some records of a log. `cursor` is JSON data that says where the next stretch begins."""

    records: list[Logged]
    cursor: Any
    is_last: bool
    """Whether it reaches the end that the log had when it was asked for."""


class LogReplaced(PhigateError):
    """The cursor belongs to another log, so whatever was built from that one must go."""


class LogReader(Protocol):
    """A gate's durable events and messages. It is pickled, and read in the process that builds the desk's index."""

    async def read(self, cursor: Any) -> Stretch:
        """A few megabytes at most, without waiting for more. The cursor None means the oldest record that is kept.

        Each world's records of one topic come in order, and may repeat. Raises LogReplaced.
        """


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

    async def recent_coherence(self, world: str) -> list[bytes]:
        """The world's latest Φ updates, oldest first."""

    # The rest describes this process alone, for /readyz and /metrics.

    @property
    def ready(self) -> bool: ...

    @property
    def counters(self) -> Mapping[str, int]:
        """Totals since the start, such as `events` and `commits`. One that is missing counts as 0."""

    def lag(self) -> Mapping[int, int]:
        """By partition, the events that are in the log and not committed yet."""

    def engines(self) -> Mapping[int, Engine]:
        """The engine of each partition that is being decided here."""

    def subscribe(self, listener: Callable[[Sequence[Output], float | None], None]) -> None:
        """Calls `listener` with each commit's outputs, and the seconds that its slowest decision took."""
