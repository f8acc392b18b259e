"""How a new default policy reaches the worlds that have none of their own.

The world `*` holds the default, and counts its changes as *generations*. Loading every world at a change would stall
the log, so most worlds take it up at their next event or tick. The replaced defaults are kept until the last world has.
"""

from heapq import nsmallest

from phigate.models.messages import Output
from phigate.models.policy.model import Policy
from phigate.scoring import clock, outputs, step
from phigate.scoring.state.policies import PAST_DEFAULTS, PastDefault
from phigate.scoring.state.worlds import Allowance, Worlds
from phigate.scoring.world.world import World

ADOPTING_AT_ONCE = 256
"""The most worlds that take up a new default in its own step. Fewer do if they are large."""


def of_generation(fleet: World, generation: int) -> Policy:
    """The default that a world of this generation is under."""
    past = fleet.table(PAST_DEFAULTS).get(generation) if generation != fleet.generation else None
    return fleet.policy if past is None else past.policy


def spread(fleet: World, worlds: Worlds, replaced: PastDefault, out: list[Output]) -> None:
    """Begins a generation, once `fleet` has its new policy."""
    past = fleet.table(PAST_DEFAULTS)
    past.put(fleet.generation, replaced)
    fleet.generation += 1
    allowance = Allowance()
    for name in nsmallest(ADOPTING_AT_ONCE, _generations(worlds)):
        if allowance.admits(worlds.size(name)):
            world = worlds.changed[name] = worlds[name]
            catch_up(fleet, world, out)
    oldest = min(_generations(worlds).values(), default=fleet.generation)
    for generation in [generation for generation, _ in past.items() if generation < oldest]:
        past.delete(generation)
    wake_those_behind(fleet, worlds)


def catch_up(fleet: World, world: World, out: list[Output]) -> None:
    """Puts a world under each default that it has missed, as of that default's time, however late it is now."""
    while is_behind(fleet, world):
        past = fleet.table(PAST_DEFAULTS).get(world.generation)
        assert past is not None
        clock.advance(world, past.until, out)
        world.generation += 1
        step.adopt(world, of_generation(fleet, world.generation))
        outputs.report(world, out, always=True)
    world.generation = fleet.generation


def is_behind(fleet: World, world: World) -> bool:
    """Whether the world has yet to take up the default."""
    return world.generation < fleet.generation and not world.has_own_policy


def wake_those_behind(fleet: World, worlds: Worlds) -> None:
    """Asks for a tick for each world that has yet to take up the default."""
    for name, generation in _generations(worlds).items():
        if generation < fleet.generation:
            worlds.schedule.no_later_than(name, fleet.now)


def _generations(worlds: Worlds) -> dict[str, int]:
    """Which default each world is under, but for those with their own policy."""
    found = {name: listing.generation for name, listing in worlds.listings.items()}
    for name, world in worlds.changed.items():
        if name in found:
            found[name] = None if world.has_own_policy else world.generation
    return {name: generation for name, generation in found.items() if generation is not None}
