"""What an action's effects run into besides constraints and edges: leases, declared types and contradictions."""

from collections.abc import Iterator, Sequence

from phigate.models.policy.settings import SEVERITY
from phigate.scoring.actions.beliefs import Belief
from phigate.scoring.actions.causes import Cause, listing
from phigate.scoring.world.claims import dissent
from phigate.scoring.world.effects import NetEffects
from phigate.scoring.world.observations import type_problem
from phigate.scoring.world.values import shown
from phigate.scoring.world.world import World

# In shadow mode any number can pile up, and this many make r_c 1.
_NAMED_LEASES = 64


def lease_conflicts(world: World, effects: NetEffects) -> list[Cause]:
    """A high cause for each other action whose running lease holds something that this one writes."""
    holders: dict[str, list[str]] = {}
    for entity, written in effects.writes.items():
        if entity in world.undos.holders:
            for undo in world.undos.leasing(entity, None if entity in effects.deleted else written, _NAMED_LEASES):
                holders.setdefault(undo.action, []).append(entity)
    return [
        Cause(
            "lease",
            SEVERITY["high"],
            f"action {action} holds {listing(entities)} until it ends",
            f"wait for the outcome of {action}",
            entities,
            severity="high",
            waits_for=[action],
        )
        for action, entities in sorted(holders.items())[:_NAMED_LEASES]
    ]


def wrong_types(world: World, effects: NetEffects) -> Iterator[Cause]:
    """A critical cause for a value that is not of its declared type, since a rule could quietly miss it."""
    for entity, written in effects.writes.items():
        if problem := type_problem(world, entity, written):
            yield Cause("type", 1.0, problem, "send a value of the declared type", [entity], severity="critical")


def nearby_contradictions(world: World, effects: NetEffects, beliefs: Sequence[Belief]) -> Iterator[Cause]:
    """A cause for each open contradiction on or next to what the action touches."""
    relied = {(belief.reliance.entity, belief.reliance.attribute) for belief in beliefs}
    named = effects.named | {entity for entity, _ in relied}
    near = named & world.contradictions.keys()
    for entity in named:
        if entity in world.graph.nodes:
            near |= world.graph.nodes[entity].neighbours.keys() & world.contradictions.keys()
    for entity in sorted(near):
        for attribute in sorted(world.contradictions[entity]):
            direct = (
                (entity, attribute) in relied
                or attribute in effects.writes.get(entity, ())
                or entity in effects.deleted
            )
            cell = world.cell(entity, attribute)
            working, rival = cell[0], dissent(cell)[0]
            scale = min(1.0, 2 * rival.strength / working.strength) if working.strength else 1.0
            yield Cause(
                "contradiction",
                scale * (1.0 if direct else 0.5 if entity in named else 0.25),
                f"sources disagree on {attribute} of {entity}: "
                f"{working.source} says {shown(working.value)}, {rival.source} says {shown(rival.value)}",
                f"re-verify {attribute} of {entity} with a trusted source, or have an operator resolve it",
                [entity],
                attribute,
            )
