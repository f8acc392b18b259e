"""What the passing of time does to a world.

Each timer fires at its own due time, whichever event happens to bring the clock past it. So a tick changes when
something is published, and never what is decided.
"""

from heapq import heappop

from phigate.models.messages import Output
from phigate.scoring import outputs
from phigate.scoring.coherence import world_coherence
from phigate.scoring.world import leases
from phigate.scoring.world.claims import dissent
from phigate.scoring.world.world import Timer, World

_DECAY_TICK_SECONDS = 10
_HOUSEKEEPING_SECONDS = 3600


def advance(world: World, now: float, out: list[Output]) -> None:
    """Moves the clock on, never back, and begins a new step."""
    if now < world.now:
        now = world.now
    while world.timers and world.timers[0][0] <= now:
        timer = heappop(world.timers)
        if _is_live(world, timer):
            _move_to(world, max(timer[0], world.now))
            _fire(world, timer, out)
    _move_to(world, now)
    forgotten_before = now - world.policy.retention.ids
    if world.history.oldest and world.history.oldest[0][0] < forgotten_before:
        for decided in world.history.expire(forgotten_before):
            if decided.step in world.undos.by_step:
                leases.forget(world, world.undos.by_step[decided.step])
    world.sessions.expire(now)
    world.agents.expire(now)


def wants_tick(world: World, now: float) -> bool:
    """Whether a tick would end a lease, fork a branch, publish a decayed Φ, or is due to let old records go."""
    while world.timers and not _is_live(world, world.timers[0]):
        heappop(world.timers)
    idle = now - world.now
    if idle >= _HOUSEKEEPING_SECONDS or (world.timers and world.timers[0][0] <= now):
        return True
    return idle >= _DECAY_TICK_SECONDS and outputs.has_moved(world, world_coherence(world, now))


def _move_to(world: World, now: float) -> None:
    world.now = now
    world.step += 1
    world.freshness.advance(now)


def _is_live(world: World, timer: Timer) -> bool:
    due, step, entity, attribute = timer
    if step:
        return step in world.undos.by_step and world.undos.by_step[step].held_until is not None
    contradiction = world.contradictions.get(entity, {}).get(attribute)
    return bool(contradiction and not contradiction.forked and contradiction.since + world.policy.fork_after == due)


def _fire(world: World, timer: Timer, out: list[Output]) -> None:
    _, step, entity, attribute = timer
    if step:
        undo = world.undos.by_step[step]
        leases.time_out(world, undo)
        message = f"the lease of action {undo.action} ran out with no outcome; its effects stay, and count as stale"
        out.append(outputs.alert(world, "lease", "high", message, action=undo.action, entities=undo.entities()))
    else:
        world.contradictions[entity][attribute].forked = True
        world.journal["claims", entity, attribute] = None
        world.branches.follow(entity, attribute, dissent(world.cell(entity, attribute)))
