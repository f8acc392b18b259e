"""What one webhook is owed from one partition, and how a restart finds that out again.

Nothing is stored but a bookmark, which is committed as the group's offset. A new owner reads again from the bookmark's
`start`, in silence up to its `offset`, which rebuilds the ids that were seen and the recoveries that still wait.
"""

from collections import OrderedDict
from typing import NamedTuple, Self

from phigate.alerts.debouncer import Debouncer
from phigate.models.messages import Alert

REMEMBERED_IDS = 10_000


class Bookmark(NamedTuple):
    offset: int
    """Every record before it was delivered, dropped, or waits in the debouncer."""
    start: int
    settled: float = 0.0
    """Recoveries that began by this time were delivered."""

    @property
    def note(self) -> str:
        """What is committed beside the offset."""
        return f"1 {self.start} {self.settled!r}"

    @classmethod
    def from_commit(cls, offset: int, note: str) -> Self:
        """An offset that was set with Kafka's own tools has no note."""
        match note.split():
            case ["1", start, settled]:
                return cls(offset, int(start), float(settled))
        return cls(offset, offset)


class Progress:
    """Deliver all that a method returns before committing `bookmark`. `settle` is how long a recovery must last."""

    def __init__(self, resumed: Bookmark, settle: float) -> None:
        self._start = resumed.start
        self._settle = settle
        self._debouncer = Debouncer()
        self._seen: OrderedDict[str, None] = OrderedDict()
        self._offset = resumed.offset
        self._settled = resumed.settled

    @property
    def bookmark(self) -> Bookmark:
        start, waiting = max(self._start, self._offset - REMEMBERED_IDS), self._debouncer.first_offset
        return Bookmark(self._offset, start if waiting is None else min(start, waiting), self._settled)

    def recall(self, alert: Alert | None, at: float, offset: int) -> None:
        """Takes in a record from before the bookmark."""
        self._admit(alert, at, offset)

    def resume(self) -> None:
        """Ends the recall."""
        self._debouncer.release(self._settled)
        self._debouncer.doubt()

    def take(self, alert: Alert | None, at: float, offset: int) -> list[Alert]:
        """What to deliver for the next record, written at `at`. None stands for a record that is no alert."""
        self._offset = offset + 1
        return [*self.settle(at), *self._admit(alert, at, offset), *self.settle(at)]

    def settle(self, now: float) -> list[Alert]:
        """The recoveries that have lasted. Every record written before `now` should have been taken."""
        cutoff = max(self._settled, now - self._settle)
        # Moved only with a delivery, and so with a commit: after a crash the same records must meet the same value.
        if released := self._debouncer.release(cutoff):
            self._settled = cutoff
        return released

    def _admit(self, alert: Alert | None, at: float, offset: int) -> list[Alert]:
        if alert is None or alert.id in self._seen:
            return []
        self._seen[alert.id] = None
        if len(self._seen) > REMEMBERED_IDS:
            self._seen.popitem(last=False)
        return self._debouncer.admit(alert, at, offset)
