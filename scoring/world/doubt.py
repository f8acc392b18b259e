"""What the world may be like, given the actions in doubt.

An *ending* is one way in which those actions could have ended, seen from a few attributes: the working claim that each
would then have. Only the actions that hold those attributes are combined, and equal endings count once. So the cost
follows what an action reads, and not how many leases are open in its world.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from phigate.scoring.world.claims import Cell, StoredClaim
from phigate.scoring.world.edges import Edge, Fan
from phigate.scoring.world.undo import MOST_HOLDERS, WHOLE, Undo, UndoLog, step_of
from phigate.scoring.world.values import Values, identical

MOST_ENDINGS = 128

Key = tuple[str, str]
"""An entity and one of its attributes."""
Ending = dict[Key, StoredClaim | None]
Reads = Mapping[str, Collection[str] | None]
"""By entity, the attributes that matter. None means any."""
Entities = Mapping[str, Mapping[str, Cell]]


class Doubt(NamedTuple):
    """Every ending, or None if there are too many to try, and the actions that they depend on, oldest first."""

    endings: list[Ending] | None
    actions: list[Undo]


def doubt_about(entities: Entities, undos: UndoLog, reads: Reads) -> Doubt:
    """The endings of some attributes, the present state among them."""
    actions = sorted({undo for entity in reads for undo in undos.holding(entity, reads[entity])}, key=step_of)
    if len(actions) > MOST_HOLDERS:
        return Doubt(None, actions)
    held = ((entity, attribute) for entity in reads for attribute in undos.holders.get(entity, ()))
    keys = dict.fromkeys(sorted(key for key in held if _matters(key, reads)))
    set_aside = {undo: list(_set_aside(undo, reads)) for undo in actions}
    keys.update((key, None) for claims in set_aside.values() for key, _ in claims)
    places, options = {key: place for place, key in enumerate(keys)}, [_Options() for _ in keys]
    effects: dict[Undo, dict[int, int]] = {undo: {} for undo in actions}
    for place, key in enumerate(keys):
        for writer, claim in reversed(list(_writes(entities, undos, key))):
            option = options[place].add(claim)
            if writer is not None:
                effects[writer][place] = option
    # An ending is an option for each key. The first options are those with every action undone.
    endings = {(0,) * len(keys): None}
    for undo in actions:
        applied = _changed(endings, effects[undo])
        for key, claim in set_aside[undo]:
            endings |= _changed(endings, {places[key]: options[places[key]].add(claim)})
            if len(endings) > MOST_ENDINGS:
                break
        endings |= applied
        if len(endings) > MOST_ENDINGS:
            return Doubt(None, actions)
    return Doubt(
        [{key: options[place].claims[ending[place]] for key, place in places.items()} for ending in endings], actions
    )


def possible_claims(entities: Entities, undos: UndoLog, key: Key) -> tuple[list[StoredClaim | None] | None, list[Undo]]:
    """As `doubt_about` for one attribute, where claims of one value still differ in their age and source."""
    reads = {key[0]: (key[1],)}
    actions = undos.holding(key[0], reads[key[0]])
    if len(actions) > MOST_HOLDERS:
        return None, actions
    claims = [claim for _, claim in _writes(entities, undos, key)]
    return claims + [claim for undo in actions for _, claim in _set_aside(undo, reads)], actions


def values_in(ending: Ending, entity: str, values: Values) -> Values:
    """An entity's values in an ending, given its present ones."""
    values = dict(values)
    for (about, attribute), claim in ending.items():
        if about == entity:
            if claim is None:
                values.pop(attribute, None)
            else:
                values[attribute] = claim.value
    return values


def _writes(entities: Entities, undos: UndoLog, key: Key) -> Iterator[tuple[Undo | None, StoredClaim | None]]:
    """The working claims that actions in doubt left, newest first, and last the one that is there without them."""
    entity, attribute = key
    cell, writer = entities.get(entity, {}).get(attribute, ()), undos.writer(entity, attribute)
    while writer in undos.open and (undo := undos.open[writer]).in_doubt:
        yield undo, cell[0] if cell else None
        cell, writer = undos.cell_before(undo, entity, attribute, cell)
    yield None, cell[0] if cell else None


def _set_aside(undo: Undo, reads: Reads) -> Iterator[tuple[Key, StoredClaim | None]]:
    """What an action kept out applies if it fails."""
    for (entity, attribute, _), claim in undo.set_aside.items():
        if _matters((entity, attribute), reads):
            yield (entity, attribute), claim


def _matters(key: Key, reads: Reads) -> bool:
    names = reads.get(key[0], ())
    return key[1] != WHOLE and (names is None or key[1] in names)


def _changed(endings: dict[tuple[int, ...], None], options: dict[int, int]) -> dict[tuple[int, ...], None]:
    return {tuple([options.get(place, option) for place, option in enumerate(ending)]): None for ending in endings}


class _Options:
    """The claims that one attribute may have, one for each that a rule could tell apart."""

    __slots__ = ("claims",)

    def __init__(self) -> None:
        self.claims: list[StoredClaim | None] = []

    def add(self, claim: StoredClaim | None) -> int:
        for option, known in enumerate(self.claims):
            if known is claim or (
                known and claim and known.unconfirmed == claim.unconfirmed and identical(known.value, claim.value)
            ):
                return option
        self.claims.append(claim)
        return len(self.claims) - 1


class DoubtfulEdges:
    """The edges that are not there, or not with this condition, but would be if an action in doubt has not happened."""

    def __init__(self) -> None:
        self.fans: dict[str, dict[tuple[str, str | None], Fan]] = {}
        """By upstream, as in the graph. Each counts as intact."""
        self.conditions: dict[Edge, set[str | None]] = {}
        self.actions: dict[Edge, list[Undo]] = {}

    def put(self, edge: Edge, conditions: set[str | None], actions: list[Undo]) -> None:
        """Replaces what is noted about an edge."""
        fans = self.fans.setdefault(edge.upstream, {})
        self.actions.pop(edge, None)
        for when in self.conditions.pop(edge, ()):
            fans[edge.relation, when].dependents.remove(edge.dependent)
            if not fans[edge.relation, when].dependents:
                del fans[edge.relation, when]
        for when in conditions:
            if (edge.relation, when) not in fans:
                fan = fans[edge.relation, when] = Fan(edge.relation, when)
                fan.intact = fan.dependents
            fans[edge.relation, when].dependents.add(edge.dependent)
        if conditions:
            self.conditions[edge], self.actions[edge] = conditions, actions
        if not fans:
            del self.fans[edge.upstream]
