"""What the passing of time does to a world.

Each timer fires at its own due time, whichever event happens to bring the clock past it. So a tick changes when
something is published, and never what is decided.
"""

from bisect import bisect_left
from heapq import heappop
from math import inf

from phigate.models.messages import Output
from phigate.scoring import outputs
from phigate.scoring.actions import lifecycle
from phigate.scoring.coherence import world_coherence
from phigate.scoring.state.tables import SWEEP_SECONDS
from phigate.scoring.world.claims import dissent
from phigate.scoring.world.edges import Edge
from phigate.scoring.world.history import IDS
from phigate.scoring.world.world import Timer, World

_DECAY_TICK_SECONDS = 10
_HOUSEKEEPING_SECONDS = 3600, 6 * 3600
"""The shortest and the longest time between the ticks of an idle world."""


def advance(world: World, now: float, out: list[Output]) -> None:
    """Moves the clock on, never back, and begins a new step."""
    if now < world.now:
        now = world.now
    sweep = world.tables.backlog or now // SWEEP_SECONDS != world.now // SWEEP_SECONDS
    while world.timers and world.timers[0][0] <= now:
        timer = heappop(world.timers)
        if _is_live(world, timer):
            _move_to(world, max(timer[0], world.now))
            _fire(world, timer, out)
    _move_to(world, now)
    if sweep:
        for spec, key, record in world.tables.sweep():
            if spec is IDS:
                lifecycle.window_ended(world, str(key), record)
            elif spec.on_expiry is not None:
                spec.on_expiry(world, key, record)


def next_tick(world: World) -> float:
    """When a tick would first end a lease, fork a branch, publish a decayed Φ, or be due to let old records go."""
    if world.tables.backlog:
        return world.now
    shortest, longest = _HOUSEKEEPING_SECONDS
    waits = range(_DECAY_TICK_SECONDS, int(min(max(shortest, world.now - world.active), longest)))

    def has_moved(wait: int) -> bool:
        return outputs.has_moved(world, world_coherence(world, world.now + wait))

    wait = waits[bisect_left(waits, True, key=has_moved)] if has_moved(waits[-1]) else waits.stop
    return min(world.now + wait, _next_timer(world))


def next_look(world: World) -> float:
    """A time no later than `next_tick`, and quicker to find."""
    return min(world.now + (0 if world.tables.backlog else _DECAY_TICK_SECONDS), _next_timer(world))


def _next_timer(world: World) -> float:
    while world.timers and not _is_live(world, world.timers[0]):
        heappop(world.timers)
    return world.timers[0][0] if world.timers else inf


def _move_to(world: World, now: float) -> None:
    world.now = world.tables.now = now
    world.step += 1
    world.freshness.advance(now)


def _is_live(world: World, timer: Timer) -> bool:
    due, kind, step, entity, attribute = timer
    match kind:
        case "lease":
            return step in world.undos.open and world.undos.open[step].held_until == due
        case "suspension":
            return bool(_suspended_until(world, entity, due))
        case "fork":
            found = world.contradictions.get(entity, {}).get(attribute)
            return found is not None and not found.forked and found.since + world.policy.fork_after == due


def _fire(world: World, timer: Timer, out: list[Output]) -> None:
    due, kind, step, entity, attribute = timer
    match kind:
        case "lease":
            lifecycle.lease_ran_out(world, world.undos.open[step], out)
        case "suspension" if entity in world.undos.holders:  # it may not be deleted at all
            world.renew_edges(entity)
        case "suspension":
            for edge in _suspended_until(world, entity, due):
                world.set_edge(edge, None)
        case "fork":
            world.contradictions[entity][attribute].forked = True
            world.journal["claims", entity, attribute] = None
            world.branches.follow(entity, attribute, dissent(world.cell(entity, attribute)))


def _suspended_until(world: World, entity: str, due: float) -> list[Edge]:
    edges, window = world.graph.suspended.get(entity, {}), world.policy.retention.ids
    return sorted(edge for edge, terms in edges.items() if (terms.suspended or 0.0) + window == due)
