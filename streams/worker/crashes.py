"""Finds an event that kills the worker that steps it, so that it does not kill each next owner too.

A process that is killed for memory, or that crashes in native code, cannot say which event it was stepping. So after a
crash the next owner says so beforehand: it commits the offsets of a small group of events, and only then steps them.
If it dies within a group, the next owner steps that group one event at a time. An event during which two owners have
died in a row is set aside: it is refused, with a block if it is an action, and the engine never sees it.

An owner that is killed for another reason, or fenced, looks the same. Its event is the first that the next owner steps,
so it is blamed only if that owner also dies in the same few milliseconds.
"""

from phigate.streams.worker.checkpoints import Checkpoint, Stepping

# An owner steps no more than this past its last checkpoint.
MOST_UNCOMMITTED = 20_000
GROUP = 256
DEATHS_TO_SET_ASIDE = 2
REASON = "workers died while deciding this event, so it was set aside and none of it was applied"


class Suspects:
    """The events that the last owner may have been stepping when it died. `end` is the end of the events' partition."""

    def __init__(self, checkpoint: Checkpoint, end: int) -> None:
        first, last = checkpoint.first_unapplied, checkpoint.stepping
        self._until = 0 if checkpoint.released else min(end, checkpoint.position + MOST_UNCOMMITTED)
        self._fatal = last if last is not None and first < last.stop and not checkpoint.released else None

    def among(self, offset: int) -> bool:
        """Whether the event at an offset must be announced before it is stepped."""
        return offset < self._until

    def alone(self, offset: int) -> bool:
        """Whether it must be stepped by itself."""
        return self._fatal is not None and offset < self._fatal.stop

    def announce(self, start: int, stop: int) -> Stepping:
        """What to commit before stepping the events from `start` to `stop`."""
        again = self._fatal is not None and stop - start == 1 and self._fatal[:2] == (start, stop)
        return Stepping(start, stop, self._fatal.deaths + 1 if self._fatal is not None and again else 0)
