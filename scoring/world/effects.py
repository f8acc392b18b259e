"""An action's effects: their net result, and applying it."""

from collections.abc import Sequence
from heapq import heappush
from sys import intern

from phigate.models.effects import AnyEffect, EdgeFields
from phigate.models.errors import EventError
from phigate.scoring.world.claims import EFFECT, Cell, StoredClaim
from phigate.scoring.world.edges import Edge
from phigate.scoring.world.observations import require_edge_room, require_room, terms_of_link
from phigate.scoring.world.undo import WHOLE, Undo
from phigate.scoring.world.values import Values, same
from phigate.scoring.world.world import Timer, World


class NetEffects:
    """The net result of a list of effects. Raises EventError if they cannot apply to this world."""

    __slots__ = ("deleted", "links", "named", "rests_on", "unconfirmed", "unlinks", "writes")

    def __init__(self, world: World, effects: Sequence[AnyEffect]) -> None:
        self.writes: dict[str, Values] = {}
        """Each entity that is set or deleted, with the values set after any delete."""
        self.deleted: set[str] = set()
        self.links: dict[Edge, str | None] = {}
        self.unlinks: dict[Edge, None] = {}
        self.named: set[str] = set()
        self.unconfirmed: dict[tuple[str, str], Sequence[str]] = {}
        """The attributes whose new value was worked out from something in doubt, each with the claim's reasons."""
        self.rests_on: Sequence[Undo] = ()
        for effect in effects:
            if effect.op == "set":
                self.writes[effect.entity] = self.writes.get(effect.entity, {}) | effect.attributes
            elif effect.op == "delete":
                self.writes[effect.entity] = {}
                self.deleted.add(effect.entity)
                self.links = {edge: when for edge, when in self.links.items() if edge.dependent != effect.entity}
            else:
                self._add_edge(world, effect, linked=effect.op == "link")
        self.named.update(self.writes)
        self._require_room(world)

    def after(self, entity: str, values: Values) -> Values:
        """An entity's values with the effects laid over them."""
        if entity not in self.writes:
            return values
        return self.writes[entity] if entity in self.deleted else values | self.writes[entity]

    def keeps(self, edge: Edge) -> bool:
        """Whether an edge that exists is still there afterwards."""
        stays = edge.dependent not in self.deleted or (edge.relation == "REQUIRES" and self.writes[edge.dependent])
        return edge in self.links or (edge not in self.unlinks and bool(stays))

    def doubt_where_unlike(self, other: "NetEffects", actions: Sequence[Undo], reasons: Sequence[str]) -> None:
        """The same call would have had other effects in another ending. Its values there are unknown meanwhile."""
        self.rests_on = actions
        for entity, values in self.writes.items():
            for attribute, value in values.items():
                if not same(value, other.writes.get(entity, {}).get(attribute, ...)):
                    self.unconfirmed[entity, attribute] = (*reasons, *(undo.action for undo in actions))

    def _add_edge(self, world: World, effect: EdgeFields, *, linked: bool) -> None:
        edge = Edge.of(effect)
        self.named |= {edge.dependent, edge.upstream}
        if not linked:
            self.links.pop(edge, None)
            self.unlinks[edge] = None
            return
        for entity in (effect.from_, effect.to):
            if not self.writes.get(entity, world.entities.get(entity)):
                raise EventError(f"{entity} has no claim, and both ends of a link need one")
        self.links[edge] = effect.when

    def _require_room(self, world: World) -> None:
        added = widest = 0
        for entity, values in self.writes.items():
            present = world.entities.get(entity, {})
            size = len(values) if entity in self.deleted else len(present) + len(values.keys() - present)
            added, widest = added + size - len(present), max(widest, size)
        require_room(world, added, widest)
        if self.links:
            require_edge_room(world, self.links)


def apply(world: World, effects: NetEffects, action: str, lease: float, *, observes: bool = False) -> Undo | None:
    """Makes an allowed action's effects real, and returns what they replaced. None if there is nothing to keep.

    The undo carries the lease. So an action that `observes` gets one even with no effects, as its result may be lost.
    """
    if not (effects.named or (observes and lease)):
        return None
    world.undos.add(undo := Undo(world.step, action, world.now + lease if lease else None))
    writes = {entity: _effect_cells(world, undo, effects, entity) for entity in effects.writes}
    for earlier in effects.rests_on:
        earlier.derived += [key for key in effects.unconfirmed if key not in earlier.derived]
        world.undos.changed(earlier)
    if undo.held_until is not None:
        heappush(world.timers, Timer(undo.held_until, "lease", undo.step))
        world.undos.hold(undo)
    for edge in effects.unlinks:
        _write_edge(world, undo, edge, linked=False)
    for entity in sorted(effects.deleted):
        # An edge that an earlier action dropped must not come back until this delete has failed too.
        for edge in (*world.graph.needs(entity), *world.graph.undoable(entity)):
            if edge.relation != "REQUIRES":
                _write_edge(world, undo, edge, linked=False)
        if entity not in world.entities:
            world.renew_edges(entity)
    for entity, cells in writes.items():
        deleted, values = entity in effects.deleted, effects.writes[entity]
        if deleted and values:  # a delete is a change, even if the same values are then set again
            world.write(entity, dict.fromkeys(cells, ()))
        world.write(entity, cells)
        world.branches.drop_assumptions(entity, None if deleted else list(values))
    for edge, when in effects.links.items():
        _write_edge(world, undo, edge, linked=True, when=when)
    for entity, values in effects.writes.items():
        if values:
            world.graph.verify(entity, world.step)
    return undo


def _effect_cells(world: World, undo: Undo, effects: NetEffects, entity: str) -> dict[str, Cell]:
    """The claims that the effects leave on an entity. The action becomes their writer, and notes what they replace."""
    undos, deleted = world.undos, entity in effects.deleted
    cells: dict[str, Cell] = {}
    if deleted:
        whole = [WHOLE] if undo.held_until is not None else []
        cells = dict.fromkeys(sorted({*world.entities.get(entity, ()), *undos.writers.get(entity, ()), *whole}), ())
    for attribute, value in effects.writes[entity].items():
        replaced = () if deleted else world.cell(entity, attribute)
        importance, claim_type = (replaced[0].importance, replaced[0].type) if replaced else (1.0, "default")
        unconfirmed = effects.unconfirmed.get((entity, attribute), ())
        effect = StoredClaim(value, EFFECT, 1.0, importance, claim_type, world.now, world.step, False, unconfirmed)
        cells[intern(attribute)] = (effect.rated(world.policy),)
    for attribute in cells:
        undo.cells[entity, attribute] = world.cell(entity, attribute), undos.writer(entity, attribute)
        undos.set_writer(entity, attribute, undo.step)
    return cells


def _write_edge(world: World, undo: Undo, edge: Edge, *, linked: bool, when: str | None = None) -> None:
    undo.edges.setdefault(edge, (world.graph.terms(edge), world.graph.writers.get(edge)))
    world.set_edge(edge, terms_of_link(world, edge, when) if linked else None, undo.step)
