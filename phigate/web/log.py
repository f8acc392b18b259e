"""A gate's log, as the desk's index reads it. The index's process imports this, so it imports little."""

from typing import Any, Literal, NamedTuple, Protocol

from phigate.models.errors import PhigateError

LogTopic = Literal["events", "decisions", "coherence", "alerts", "rejects"]


class Logged(NamedTuple):
    """An event as it was sent, or a message as it was published. `at` is the log's time, in seconds since 1970."""

    topic: LogTopic
    at: float
    body: bytes


class Stretch(NamedTuple):
    """Some records of a log. `cursor` is JSON data that says where the next stretch begins."""

    records: list[Logged]
    cursor: Any
    is_last: bool
    """Whether it reaches the end that the log had when it was asked for."""
    lost_before: float | None = None
    """If the log's retention has removed records that were never read, a time that they all came before."""


class LogReplaced(PhigateError):
    """The cursor belongs to another log, so whatever was built from that one must go."""


class LogReader(Protocol):
    """A gate's durable events and messages. It is pickled, and read in the process that builds the desk's index."""

    async def read(self, cursor: Any) -> Stretch:
        """A few megabytes at most, without waiting for more. The cursor None means the oldest record that is kept.

        Each world's records of one topic come in order, and may repeat. Raises LogReplaced.
        """
