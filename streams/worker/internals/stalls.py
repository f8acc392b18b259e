"""Knows which calls to Kafka are still waiting and why, so that an outage shows."""

import time
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from aiokafka import errors

from phigate.streams.kafka import KafkaUnavailable

LOOK_SECONDS = 0.25
# Five seconds, well above a long poll. They are counted in looks, so that Kafka is not blamed for time in which this
# process was too busy to read an answer.
_LOOKS_UNTIL_STALL = 20

_NO_ANSWER = "the broker does not answer"
_PASSING = (
    errors.ConcurrentTransactions,
    errors.ReplicaNotAvailableError,
    errors.UnknownTopicOrPartitionError,
)


class Throttled(errors.KafkaError):  # type: ignore[misc]
    """A broker answers a fetch that is over its quota with no partitions at all."""

    retriable = True


class OpenTransaction(errors.KafkaError):  # type: ignore[misc]
    """A broker gives no record from the first one of an open transaction on, whoever sent the later ones."""

    retriable = True


class Stall(NamedTuple):
    seconds: float
    cause: str


@dataclass(eq=False, slots=True)
class Wait:
    """One call, from its first attempt to its final answer. Use it with `with`."""

    open_waits: dict["Wait", None]
    what: str
    cause: str = _NO_ANSWER
    since: float = field(default_factory=time.monotonic)
    looks: int = 0

    def __enter__(self) -> Self:
        self.open_waits[self] = None
        return self

    def __exit__(self, *_: object) -> None:
        del self.open_waits[self]


class Stalls:
    def __init__(self) -> None:
        self._oldest_first: dict[Wait, None] = {}

    def waiting_for(self, what: str) -> Wait:
        return Wait(self._oldest_first, what)

    def look(self) -> None:
        """Call it after each sleep of LOOK_SECONDS."""
        for wait in self._oldest_first:
            wait.looks += 1

    def longest(self) -> Stall | None:
        wait = next(iter(self._oldest_first), None)
        if wait is None or wait.looks < _LOOKS_UNTIL_STALL:
            return None
        return Stall(time.monotonic() - wait.since, f"{wait.what}: {wait.cause}")


def cause_of(error: errors.KafkaError, what: str, internal_topic: str) -> str:
    """What an operator should know of an error that may pass. Raises KafkaUnavailable for one that will not.

    `internal_topic` starts the names of the broker settings for the topic of the call's coordinator.
    """
    match error:
        case errors.InvalidTimestampError():
            raise KafkaUnavailable(
                f"Kafka refused the time on a record for {what}: this machine's clock is far from the broker's"
            ) from error
        case _ if not (error.retriable or isinstance(error, _PASSING)):
            raise KafkaUnavailable(f"Kafka refused a request for {what}: {type(error).__name__}") from error
        case errors.GroupCoordinatorNotAvailableError():
            return f"its coordinator cannot start; it needs as many brokers as {internal_topic}.replication.factor"
        case errors.NotEnoughReplicasError() | errors.NotEnoughReplicasAfterAppendError():
            return "fewer replicas are in sync than min.insync.replicas"
        case errors.UnknownTopicOrPartitionError():
            return f"the brokers do not list {error.args[0]}"
        case errors.LeaderNotAvailableError() | errors.NotLeaderForPartitionError():
            return "a partition has no leader"
        case errors.KafkaStorageError():
            return "the broker's disk has failed or is full"
        case errors.NodeNotReadyError() | errors.KafkaConnectionError():
            return "the broker cannot be reached"
        case errors.RequestTimedOutError():
            return _NO_ANSWER
        case Throttled():
            return "a quota holds the reads back"
        case OpenTransaction():
            return "a sender's open transaction holds the reads back"
    return type(error).__name__
