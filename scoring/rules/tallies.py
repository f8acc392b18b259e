"""A running total over a sliding window, at a cost that does not depend on how many calls are in it.

A tally holds the total, and a queue of the calls in it, oldest first. A call leaves the total when it fails or when
its window is over. With no window there is no queue.
"""

from dataclasses import dataclass
from typing import NamedTuple

from phigate.scoring.rules.demands import Demand, Level
from phigate.scoring.rules.memory import Memory, last_moment, record_table
from phigate.scoring.state.encoding import ordered

NO_PLACE = -1
"""The place of a call in a tally that has no queue."""

_LOOKED_AHEAD = 256


@dataclass(slots=True)
class RunningTotal:
    """The queue's places run from `head` up to `tail`. `last_until` is when its newest call leaves."""

    total: int = 0
    head: int = 0
    tail: int = 0
    last_until: float = 0.0

    @property
    def until(self) -> None:
        """It goes with its last call."""


class Counted(NamedTuple):
    """A call in the queue. One that has failed stays there with an amount of 0."""

    call: str
    amount: int
    until: float


def _leave(memory: Memory, key: tuple[str, ...], counted: Counted) -> None:
    tally: RunningTotal | None = memory.get(TALLIES, key[0])
    if tally is not None:
        tally.total -= counted.amount
        tally.head = max(tally.head, int(key[1], 16) + 1)
        if tally.head < tally.tail:
            memory.put(TALLIES, key[:1], tally)
        else:
            memory.take(TALLIES, key[0])


# Amounts are stored as text, since they pass 64 bits.
TALLIES = record_table(
    "rule-tally",
    lambda it: (str(it.total), it.head, it.tail, it.last_until),
    lambda total, *queue: RunningTotal(int(total), *queue),
)
QUEUES = record_table(
    "rule-counted",
    lambda it: (it.call, str(it.amount), it.until),
    lambda call, amount, until: Counted(call, int(amount), until),
    _leave,
)


def level(memory: Memory, demand: Demand) -> Level:
    """How a demand finds its tally. The total is exact if the demand does not fit, and may be too high if it does.

    The store removes expired calls a minute or more late. This drops only as many of them as the demand needs, so that
    the first call after a quiet day does not pay for all those before it.
    """
    key, room = demand.key, demand.limit - demand.amount
    tally: RunningTotal = memory.get(TALLIES, key) or RunningTotal()
    while tally.total > room and tally.head < tally.tail:
        if memory.get(QUEUES, key, place := ordered(tally.head)) is not None:
            break
        _leave(memory, (key, place), memory.take(QUEUES, key, place) or Counted("", 0, 0.0))
    found, excess = Level(tally.total, None, memory.has_overflowed()), tally.total - room
    if excess <= 0:
        return found
    for number in range(tally.head, min(tally.tail, tally.head + _LOOKED_AHEAD)):
        counted: Counted | None = memory.get(QUEUES, key, ordered(number))
        if counted is not None and (excess := excess - counted.amount) <= 0:
            return found._replace(free_at=counted.until)
    return found


def add(memory: Memory, demand: Demand, call: str, start: float) -> int:
    """Counts a call whose window begins at `start`, and returns its place."""
    tally: RunningTotal = memory.get(TALLIES, demand.key) or RunningTotal()
    place = NO_PLACE
    if (until := last_moment(start, demand.within)) is not None:
        place, until = tally.tail, max(until, tally.last_until)
        if not memory.add(QUEUES, (demand.key, ordered(place)), Counted(call, demand.amount, until), room=2):
            return place
        tally.tail, tally.last_until = place + 1, until
    tally.total += demand.amount
    memory.put(TALLIES, (demand.key,), tally)
    return place


def recount(memory: Memory, key: str, call: str, place: int, change: int) -> None:
    """Takes a failed call's amount out of the total, or puts it back. After the call's window that does nothing."""
    tally: RunningTotal | None = memory.get(TALLIES, key)
    if tally is None:
        return
    if place != NO_PLACE:
        counted: Counted | None = memory.get(QUEUES, key, ordered(place))
        if counted is None or counted.call != call:
            return
        memory.put(QUEUES, (key, ordered(place)), counted._replace(amount=counted.amount + change))
    tally.total += change
    memory.put(TALLIES, (key,), tally)
