"""Tries something on a world, and takes it back."""

from collections.abc import Iterator
from contextlib import contextmanager

from phigate.scoring.state import records
from phigate.scoring.world.world import World


@contextmanager
def savepoint(world: World) -> Iterator[None]:
    """Undoes all that the block does to a world, at the cost of what it changed. The block keeps its time and policy.

    A record that was taken from the world before the block, such as a session, must be asked for again after it.
    """
    records.flush(world, [])
    layers, flips = world.tables.layers, dict(world.violations.critical_flips)
    first_minute = dict(world.tables.first_minute)
    layers.push()
    try:
        yield
    finally:
        records.flush(world, [])
        if not records.refresh(world, layers.pop()):
            raise ValueError("a savepoint cannot take back a policy")
        world.violations.critical_flips, world.tables.first_minute = flips, first_minute
