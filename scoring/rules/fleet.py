"""What a world shares with the rest of the fleet, and the count of a fleet limit in one process and in a plan.

shares.py has that count where worlds are spread over partitions.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from phigate.scoring.rules import tallies
from phigate.scoring.rules.demands import Counts, Demand, Level
from phigate.scoring.rules.memory import Memory
from phigate.scoring.world.world import World


def fleet_memory(fleet: World, demand: Demand) -> Memory:
    """The memory of a fleet limit, which the world `*` holds."""
    return Memory(fleet, demand.rule, "")


class LocalCounts:
    """Where one process holds every world, the count is at hand, and exact. `open_fleet` gives `*`, ready to change."""

    def __init__(self, open_fleet: Callable[[], World]) -> None:
        self._open_fleet = open_fleet

    def level(self, demand: Demand) -> Level:
        return tallies.level(self._memory(demand), demand)

    def confirm(self, *, reserved: bool) -> None:
        pass

    def add(self, demand: Demand, call: str) -> Any:
        memory = self._memory(demand)
        return call, tallies.add(memory, demand, call, memory.world.now)

    def recount(self, demand: Demand, receipt: Any, *, counts: bool) -> None:
        call, place = receipt
        if place is not None:  # else it was counted through a share, before the state was moved here
            tallies.recount(self._memory(demand), demand.key, call, place, demand.amount if counts else -demand.amount)

    def _memory(self, demand: Demand) -> Memory:
        return fleet_memory(self._open_fleet(), demand)


class RehearsedCounts:
    """For a plan: the real tallies, with what its earlier steps would have added."""

    def __init__(self, real: Counts) -> None:
        self._real = real
        self._added: Counter[tuple[str, str]] = Counter()

    def level(self, demand: Demand) -> Level:
        added = self._added[demand.rule, demand.key]
        found = self._real.level(demand._replace(amount=added + demand.amount))
        return found._replace(total=found.total + added)

    def confirm(self, *, reserved: bool) -> None:
        """The plan confirms the real counts once, after its last step."""

    def add(self, demand: Demand, call: str) -> Any:
        self._added[demand.rule, demand.key] += demand.amount

    def recount(self, demand: Demand, receipt: Any, *, counts: bool) -> None:
        """No step of a plan fails."""


@dataclass(slots=True)
class FleetAccess:
    """What a world shares with the others: the world `*`, and the counts of the fleet limits."""

    world: World
    counts: Counts
