"""The edges that an action's effects break, in any ending of the actions in doubt."""

from collections.abc import Iterator, Sequence

from phigate.models.policy.cel.expressions import edge_condition
from phigate.scoring.actions.causes import Cause, listing
from phigate.scoring.world.edges import WEIGHT_OF_CHANGE, WEIGHT_OF_DELETE, Edge, Fan
from phigate.scoring.world.effects import NetEffects
from phigate.scoring.world.undo import Undo
from phigate.scoring.world.values import Values, same
from phigate.scoring.world.world import World

_NAMED_DEPENDENTS = 64


def may_touch_edges(world: World, effects: NetEffects) -> bool:
    """False for the many actions that name nothing in the graph."""
    places = (world.graph.nodes, world.graph.suspended, world.doubtful_edges.fans)
    return bool(effects.links) or any(place and not place.keys().isdisjoint(effects.named) for place in places)


def broken_edges(world: World, effects: NetEffects) -> Iterator[Cause]:
    """A cause for each kind of edge that the effects break, sized by the edge's weight."""
    graph = world.graph
    for entity in effects.writes:
        fans = graph.nodes[entity].fans if entity in graph.nodes else {}
        for source, doubtful in ((fans, False), (world.doubtful_edges.fans.get(entity, {}), True)):
            for _, fan in sorted(source.items(), key=lambda item: str(item[0])):
                if cause := _broken_fan(world, effects, entity, fan, doubtful=doubtful):
                    yield cause
    for edge in (*effects.unlinks, *effects.links):
        if edge.relation == "REQUIRES" and (cause := _lifted_requirement(world, effects, edge)):
            yield cause
    for edge, when in _new_edges(world, effects).items():
        if cause := _broken_from_the_start(world, effects, edge, when):
            yield cause


def _broken_fan(world: World, effects: NetEffects, entity: str, fan: Fan, *, doubtful: bool) -> Cause | None:
    """Stops at the first broken edge unless there are few enough to name, so that a hub costs no more than a leaf."""
    relation, deleted = fan.relation, entity in effects.deleted
    waits_for: Sequence[Undo] = ()
    if not deleted:
        written = effects.writes[entity]
        if relation == "REQUIRES" and fan.condition is None:
            return None
        reads = written.keys() if fan.condition is None else fan.condition.reads
        if not _breaks(fan, world.values(entity), written):
            variants = world.variants(entity, reads) if entity in world.undos.holders else []
            if variants is not None and not any(_breaks(fan, values, written) for values in variants):
                return None
            waits_for = world.undos.holding(entity, reads)
    if deleted or relation == "REQUIRES":
        exposed = fan.dependents
        hit = (name for name in exposed if effects.keeps(Edge(name, relation, entity)))
    else:
        exposed, spared = fan.intact, effects.writes
        hit = (name for name in exposed if name not in spared and Edge(name, relation, entity) not in effects.unlinks)
    names = sorted(hit) if len(exposed) <= _NAMED_DEPENDENTS else []
    if not names and next(hit, None) is None:
        return None
    if doubtful:
        edges = [Edge(name, relation, entity) for name in names or [min(exposed)]]
        waits_for = [*waits_for, *(undo for edge in edges for undo in world.doubtful_edges.actions[edge])]
    who = listing(names) if names else "its dependents"
    return Cause(
        "dependency",
        (WEIGHT_OF_DELETE if deleted else WEIGHT_OF_CHANGE)[relation],
        f"{'deleting' if deleted else 'changing'} {entity} {'may break' if waits_for else 'breaks'} "
        f"the {relation} edge of {who}",
        f"first move {who} off {entity}, or update them in the same action",
        [entity, *names],
    ).waiting_for(waits_for)


def _breaks(fan: Fan, before: Values, written: Values) -> bool:
    if fan.relation == "REQUIRES":
        return fan.reads_any(written) and not fan.cut_by(before) and fan.cut_by(before | written)
    return any(name in before and not same(before[name], value) for name, value in written.items())


def _lifted_requirement(world: World, effects: NetEffects, edge: Edge) -> Cause | None:
    """A new condition could be a weaker one, so it counts as unlinking the old. A suspended edge counts too."""
    terms = world.graph.terms(edge)
    conditions = world.doubtful_edges.conditions.get(edge, set()) | ({terms.when} if terms else set())
    if not conditions or (edge not in effects.unlinks and conditions == {effects.links[edge]}):
        return None
    message = f"it removes the requirement of {edge.dependent} on {edge.upstream}"
    cause = Cause("dependency", 1.0, message, "ask an operator to unlink it", [edge.upstream, edge.dependent])
    return cause.waiting_for(world.doubtful_edges.actions.get(edge, ()))


def _new_edges(world: World, effects: NetEffects) -> dict[Edge, str | None]:
    """The edges that are there afterwards and may not be there now: links, and those that come back with an entity."""
    graph = world.graph
    returning = {
        edge: terms.when
        for entity, values in effects.writes.items()
        for edge in (_returning_edges(world, entity) if values else ())
        if edge not in effects.unlinks and (terms := graph.terms(edge)) is not None
    }
    return returning | {
        edge: when
        for edge, when in effects.links.items()
        if edge not in graph.edges or next(world.undos.doubtful_writers(edge, graph.writers.get(edge)), None)
    }


def _returning_edges(world: World, entity: str) -> list[Edge]:
    """The REQUIRES edges of an entity that is deleted, or may be."""
    edges = sorted(world.graph.suspended.get(entity, ()))
    if entity in world.undos.holders and {} in (world.variants(entity, ()) or [{}]):
        edges += [edge for edge in world.graph.needs(entity) if edge.relation == "REQUIRES"]
    return edges


def _broken_from_the_start(world: World, effects: NetEffects, edge: Edge, when: str | None) -> Cause | None:
    condition = None if when is None else edge_condition(when)
    reads = frozenset() if condition is None else condition.reads
    variants = world.variants(edge.upstream, reads)
    afters = [effects.after(edge.upstream, values) for values in variants or ()]
    if afters and all(after and (condition is None or condition.test(after) is True) for after in afters):
        return None
    message = f"its new {edge.relation} edge would be broken, as {edge.upstream} would not meet it"
    remedy = f"bring {edge.upstream} into the state that {edge.dependent} needs"
    cause = Cause("dependency", WEIGHT_OF_DELETE[edge.relation], message, remedy, [edge.upstream, edge.dependent])
    return cause.waiting_for(world.undos.holding(edge.upstream, None))
