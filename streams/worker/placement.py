"""Which worker is active on each partition, and which stand by.

Partitions are shared out evenly, and stay where they are or where their tables are if they can. A partition with much
state moves only to a worker that is *warm* for it: one that has followed its changelog to the end. Until then its new
home is a standby, and whoever has the state goes on deciding. A worker that has become warm asks the group for another
rebalance.
"""

from collections.abc import Mapping, Set
from typing import NamedTuple

# Reading this many changelog records takes about a second. A partition with fewer moves at once.
HEAVY_RECORDS = 100_000
_NO_STATE = 3


class Holding(NamedTuple):
    """What a worker has when it joins a rebalance, as partition numbers."""

    active: Set[int] = frozenset()
    standby: Set[int] = frozenset()
    warm: Set[int] = frozenset()
    heavy: Set[int] = frozenset()
    on_disk: Set[int] = frozenset()
    """Those whose tables are in its folder, such as after a restart."""


def place(workers: Mapping[str, Holding], partitions: int, standbys: int) -> dict[str, Holding]:
    """Each worker's new active and standby partitions."""
    names, numbers = sorted(workers), range(partitions)
    owners: dict[int, str] = {}
    for name in names:  # a worker that wakes from a pause claims what another has taken since
        held = workers[name]
        owners.update({number: name for number in held.active if number not in owners or number in held.warm})
    homes = _homes(workers, {number: owners[number] for number in numbers if number in owners}, partitions)
    heavy = {number for held in workers.values() for number in held.heavy}
    active: dict[str, set[int]] = {name: set() for name in names}
    standby: dict[str, set[int]] = {name: set() for name in names}
    for number, home in sorted(homes.items()):
        warm = [name for name in names if number in workers[name].warm]
        deciding = home
        if number in heavy and home not in warm:
            deciding = owners.get(number) or min(warm, key=lambda name: len(active[name]), default=home)
        active[deciding].add(number)
        if deciding != home:
            standby[home].add(number)
        others = [name for name in names if name not in (deciding, home)]
        others.sort(key=lambda name: (_distance(workers[name], number), len(standby[name])))
        for name in others[:standbys]:
            standby[name].add(number)
    return {name: Holding(active[name], standby[name]) for name in names}


def _distance(held: Holding, number: int) -> int:
    """How far a worker is from having a partition's state, from 0 to _NO_STATE."""
    return [number in held.warm, number in held.standby, number in held.on_disk, True].index(True)


def _homes(workers: Mapping[str, Holding], owners: dict[int, str], partitions: int) -> dict[int, str]:
    """Where each partition would be if every worker were warm."""
    homes, load = dict(owners), dict.fromkeys(sorted(workers), 0)
    for name in owners.values():
        load[name] += 1
    least, extra = divmod(partitions, len(workers))
    by_load = sorted(load, key=lambda name: (-load[name], -len(workers[name].warm), -len(workers[name].on_disk)))
    room = {name: least + (rank < extra) - load[name] for rank, name in enumerate(by_load)}
    for reach in range(_NO_STATE + 1):
        for number in range(partitions):
            if number in homes and room[homes[number]] >= 0:
                continue
            if takers := [name for name in room if room[name] > 0 and _distance(workers[name], number) <= reach]:
                if number in homes:
                    room[homes[number]] += 1
                homes[number] = max(takers, key=room.__getitem__)
                room[homes[number]] -= 1
    return homes
