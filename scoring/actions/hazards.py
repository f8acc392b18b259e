"""What an action's effects run into besides constraints: leases, declared types, edges and contradictions."""

from collections.abc import Iterator, Sequence

from phigate.models.policy.cel.expressions import edge_condition
from phigate.models.policy.settings import SEVERITY
from phigate.scoring.actions.beliefs import Belief
from phigate.scoring.actions.causes import Cause, listing
from phigate.scoring.world.claims import dissent
from phigate.scoring.world.edges import WEIGHT_OF_CHANGE, WEIGHT_OF_DELETE, Edge, Fan
from phigate.scoring.world.effects import Plan
from phigate.scoring.world.observations import type_problem
from phigate.scoring.world.undo import WHOLE
from phigate.scoring.world.values import same, shown
from phigate.scoring.world.world import World

_NAMED_DEPENDENTS = 64
# In shadow mode any number can pile up, and this many make r_c 1.
_NAMED_LEASES = 64


def lease_conflicts(world: World, plan: Plan) -> list[Cause]:
    """A high cause for each other action whose lease holds something that this one writes."""
    holders: dict[str, list[str]] = {}
    for entity, written in plan.writes.items():
        for undo, held in world.undos.leases.get(entity, {}).items():
            if WHOLE in held or entity in plan.deleted or not held.isdisjoint(written):
                holders.setdefault(undo.action, []).append(entity)
    return [
        Cause(
            "lease",
            SEVERITY["high"],
            f"action {action} holds {listing(entities)} until it ends",
            f"wait for the outcome of {action}",
            entities,
            severity="high",
        )
        for action, entities in sorted(holders.items())[:_NAMED_LEASES]
    ]


def wrong_types(world: World, plan: Plan) -> Iterator[Cause]:
    """A critical cause for a value that is not of its declared type, since a rule could quietly miss it."""
    for entity, written in plan.writes.items():
        if problem := type_problem(world, entity, written):
            yield Cause("type", 1.0, problem, "send a value of the declared type", [entity], severity="critical")


def broken_edges(world: World, plan: Plan) -> Iterator[Cause]:
    """A cause for each kind of edge that the effects break, sized by the edge's weight."""
    graph = world.graph
    for entity in plan.writes:
        if entity in graph.nodes:
            for _, fan in sorted(graph.nodes[entity].fans.items(), key=str):
                if cause := _broken_fan(world, plan, entity, fan):
                    yield cause
    for edge in (*plan.unlinks, *plan.links):
        terms = graph.edges.get(edge) if edge.relation == "REQUIRES" else None
        # A new condition could be a weaker one, so it counts as unlinking the old.
        if terms is not None and (edge in plan.unlinks or plan.links[edge] != terms.when):
            message = f"it removes the requirement of {edge.dependent} on {edge.upstream}"
            yield Cause("dependency", 1.0, message, "ask an operator to unlink it", [edge.upstream, edge.dependent])
    for edge, when in plan.links.items():
        after = plan.after(edge.upstream, world.values(edge.upstream))
        fails = when is not None and edge_condition(when).test(after) is not True
        if edge not in graph.edges and (not after or fails):
            message = f"its new {edge.relation} edge would be broken, as {edge.upstream} would not meet it"
            remedy = f"bring {edge.upstream} into the state that {edge.dependent} needs"
            yield Cause("dependency", WEIGHT_OF_DELETE[edge.relation], message, remedy, [edge.upstream, edge.dependent])


def _broken_fan(world: World, plan: Plan, entity: str, fan: Fan) -> Cause | None:
    """Stops at the first broken edge unless there are few enough to name, so that a hub costs no more than a leaf."""
    relation, deleted = fan.relation, entity in plan.deleted
    if deleted or relation == "REQUIRES":
        if not deleted and (fan.cut or not fan.cut_by(plan.after(entity, world.values(entity)))):
            return None
        exposed = fan.dependents
        hit = (name for name in exposed if plan.keeps(Edge(name, relation, entity)))
    else:
        cells = world.entities.get(entity, {})
        if not any(name in cells and not same(cells[name][0].value, v) for name, v in plan.writes[entity].items()):
            return None
        exposed = fan.intact
        hit = (name for name in exposed if name not in plan.writes and Edge(name, relation, entity) not in plan.unlinks)
    names = sorted(hit) if len(exposed) <= _NAMED_DEPENDENTS else []
    if not names and next(hit, None) is None:
        return None
    who = listing(names) if names else "its dependents"
    return Cause(
        "dependency",
        (WEIGHT_OF_DELETE if deleted else WEIGHT_OF_CHANGE)[relation],
        f"{'deleting' if deleted else 'changing'} {entity} breaks the {relation} edge of {who}",
        f"first move {who} off {entity}, or update them in the same action",
        [entity, *names],
    )


def nearby_contradictions(world: World, plan: Plan, beliefs: Sequence[Belief]) -> Iterator[Cause]:
    """A cause for each open contradiction on or next to what the action touches."""
    relied = {(belief.reliance.entity, belief.reliance.attribute) for belief in beliefs}
    named = plan.named | {entity for entity, _ in relied}
    near = named & world.contradictions.keys()
    for entity in named:
        if entity in world.graph.nodes:
            near |= world.graph.nodes[entity].neighbours.keys() & world.contradictions.keys()
    for entity in sorted(near):
        for attribute in sorted(world.contradictions[entity]):
            direct = (entity, attribute) in relied or attribute in plan.writes.get(entity, ()) or entity in plan.deleted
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
