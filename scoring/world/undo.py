"""What each unfinished action replaced, and which attributes it holds.

An attribute or edge that an action wrote names that action as its *writer*, until a later event writes there or the
action succeeds. A failure puts back only what the action is still the writer of. What it replaced includes the writer
before it, so the writes to one attribute form a chain, and an undo skips the links of that chain that have failed.

An action in doubt *holds* the attributes that it wrote. Several may have written one attribute. Each keeps its hold
until its own outcome, until a later write is confirmed, or until a claim comes that was observed after every lease.
"""

from bisect import bisect_left, insort
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import islice
from operator import attrgetter
from typing import Any

from phigate.models.policy.model import Policy
from phigate.scoring.state.specs import TableSpec
from phigate.scoring.state.tables import Tables
from phigate.scoring.world.claims import EFFECT, Cell, StoredClaim, cell_of, ranked, rows_of
from phigate.scoring.world.edges import Edge, Terms
from phigate.scoring.world.journal import Journal

WHOLE = ""
"""In place of an attribute: the entity itself, which a leased delete holds."""

MOST_HOLDERS = 64
"""How many actions in doubt are tried together. `holding` gives one more, so that a caller can tell."""

SetAside = dict[tuple[str, str, str], StoredClaim | None]
"""The claims that an action kept out, by entity, attribute and source, in order. None drops them all."""

step_of = attrgetter("step")


@dataclass(slots=True, eq=False)
class Undo:
    """One allowed action that has not succeeded. Each entry is what stood there before, and its writer."""

    step: int
    action: str
    held_until: float | None = None
    """When its lease runs out, while the lease runs."""
    unknown_since: float | None = None
    """When its lease ran out or its outcome came back unknown, until a real outcome comes."""
    failed: bool = False
    cells: dict[tuple[str, str], tuple[Cell, int | None]] = field(default_factory=dict)
    edges: dict[Edge, tuple[Terms | None, int | None]] = field(default_factory=dict)
    set_aside: SetAside = field(default_factory=dict)
    derived: list[tuple[str, str]] = field(default_factory=list)
    """The attributes that later actions worked out from its effects while those were in doubt."""

    rated_by: Policy | None = None

    @property
    def in_doubt(self) -> bool:
        """Whether its effects may or may not have happened."""
        return self.held_until is not None or self.unknown_since is not None

    def entities(self) -> list[str]:
        """The entities whose attributes it wrote."""
        return sorted({entity for entity, _ in self.cells})

    def rated(self, policy: Policy) -> "Undo":
        """This undo, with the policy's trust and decay in its claims."""
        if self.rated_by is not policy:
            self.rated_by = policy
            for claim in (*(claim for cell, _ in self.cells.values() for claim in cell), *self.set_aside.values()):
                if claim is not None:
                    claim.rated(policy)
        return self

    def row(self) -> tuple[Any, ...]:
        """What is stored."""
        cells = [(*about, rows_of(cell), writer) for about, (cell, writer) in self.cells.items()]
        edges = [(*edge, terms and tuple(terms), writer) for edge, (terms, writer) in self.edges.items()]
        set_aside = [(*about, claim and claim.row()) for about, claim in self.set_aside.items()]
        life = self.step, self.action, self.held_until, self.unknown_since, self.failed
        return *life, cells, edges, set_aside, self.derived

    @classmethod
    def of(cls, *row: Any) -> "Undo":
        """A stored undo, not yet rated."""
        *life, cells, edges, set_aside, derived = row
        undo = cls(*life)
        undo.cells = {(entity, attribute): (cell_of(rows), writer) for entity, attribute, rows, writer in cells}
        undo.edges = {Edge(*edge): (terms and Terms(*terms), writer) for *edge, terms, writer in edges}
        undo.set_aside = {(entity, name, source): it and StoredClaim(*it) for entity, name, source, it in set_aside}
        undo.derived = [tuple(key) for key in derived]
        return undo


RESTING = TableSpec[Undo]("resting undo", Undo.row, Undo.of)
"""The undos that hold nothing, by step. Each goes with its action's id."""


class UndoLog:
    """The undos of a world, and the writer and holders of each attribute."""

    def __init__(self, journal: Journal, tables: Tables, policy: Policy) -> None:
        self.open: dict[int, Undo] = {}
        """By step, the undos that other actions must reckon with. The rest grow with events, and so are in a table."""
        self.policy = policy
        self.writers: dict[str, dict[str, int]] = {}
        self.holders: dict[str, dict[str, list[Undo]]] = {}
        """By entity and attribute, oldest first. An action in doubt holds exactly the attributes in its `cells`."""
        self._journal = journal
        self._tables = tables

    def get(self, step: int | None) -> Undo | None:
        """The undo of the action that was decided in a step, if it is kept."""
        if step is None:
            return None
        if (undo := self.open.get(step)) is not None:
            return undo
        undo = self._tables.table(RESTING).get(step)
        return undo and undo.rated(self.policy)

    def add(self, undo: Undo) -> None:
        """Keeps the undo of this step."""
        undo.rated_by = self.policy
        if undo.in_doubt:
            self.open[undo.step] = undo
        self.changed(undo)

    def changed(self, undo: Undo) -> None:
        """Notes that an undo must be stored again."""
        step = undo.step
        if undo.held_until is not None or (undo.unknown_since is not None and (undo.cells or undo.edges)):
            if step not in self.open:
                self.open[step] = undo
                self._tables.table(RESTING).delete(step)
            self._journal["undo", step] = None
        else:
            if self.open.pop(step, None) is not None:
                self._journal["undo", step] = None
            self._tables.table(RESTING).put(step, undo)

    def remove(self, undo: Undo) -> None:
        """Drops an undo that holds nothing."""
        if self.open.pop(undo.step, None) is not None:
            self._journal["undo", undo.step] = None
        else:
            self._tables.table(RESTING).delete(undo.step)

    def replace(self, step: int, stored: Undo | None) -> None:
        """Makes an open undo what the store says, with its holds."""
        if (old := self.open.pop(step, None)) is not None:
            self.let_go(old)
        if stored is not None:
            self.open[step] = stored.rated(self.policy)
            for entity, attribute in stored.cells:
                self._add_holder(stored, entity, attribute)

    def writer(self, entity: str, attribute: str) -> int | None:
        """The step of the action that can undo an attribute's present state."""
        return self.writers[entity].get(attribute) if entity in self.writers else None

    def set_writer(self, entity: str, attribute: str, step: int | None) -> None:
        """Notes which action can undo an attribute's present state, if any."""
        if step is not None:
            self.writers.setdefault(entity, {})[attribute] = step
        elif self.writer(entity, attribute) is not None:
            del self.writers[entity][attribute]
            if not self.writers[entity]:
                del self.writers[entity]
        self._journal["claims", entity, attribute] = None

    def hold(self, undo: Undo) -> None:
        """An action comes into doubt. It holds what it wrote, except where a later event has replaced that for good."""
        for entity, attribute in list(undo.cells):
            if self._is_in_chain(undo, entity, attribute):
                self._add_holder(undo, entity, attribute)
            else:
                del undo.cells[entity, attribute]

    def let_go(self, undo: Undo) -> None:
        """An action is no longer in doubt."""
        for entity, attribute in undo.cells if undo.in_doubt else ():
            place = bisect_left(self.holders[entity][attribute], undo.step, key=step_of)
            self._remove_holders(entity, attribute, place, place + 1)
        undo.held_until = undo.unknown_since = None

    def settle(self, entity: str, attribute: str, before: int) -> SetAside:
        """An attribute is known again, so no action from before that step can undo it, or holds it.

        Returns what those actions had set aside there.
        """
        holders = self.holders.get(entity, {}).get(attribute, ())
        released: SetAside = {}
        if count := bisect_left(holders, before, key=step_of):
            for undo in holders[:count]:
                del undo.cells[entity, attribute]
                for key in [key for key in undo.set_aside if key[:2] == (entity, attribute)]:
                    released[key] = undo.set_aside.pop(key)
                self.changed(undo)
            self._remove_holders(entity, attribute, 0, count)
        return released

    def holding(self, entity: str, attributes: Collection[str] | None) -> list[Undo]:
        """The latest few holders of each of some attributes, oldest first. None means any attribute."""
        latest = (holders[-MOST_HOLDERS - 1 :] for holders in self._holders_of(entity, attributes))
        return sorted(set().union(*latest), key=step_of)

    def leasing(self, entity: str, attributes: Collection[str] | None, most: int) -> set[Undo]:
        """The same, of the holders whose lease still runs."""
        found: set[Undo] = set()
        for holders in self._holders_of(entity, attributes):
            found.update(islice(filter(lambda undo: undo.held_until is not None, reversed(holders)), most))
        return found

    def next_holder(self, undo: Undo, entity: str, attribute: str) -> Undo | None:
        """The first holder of an attribute that came after an action."""
        holders = self.holders.get(entity, {}).get(attribute, ())
        place = bisect_left(holders, undo.step + 1, key=step_of)
        return holders[place] if place < len(holders) else None

    def keeper(self, entity: str, attribute: str, observed: float) -> Undo | None:
        """The action that keeps a claim out, if one may still have been running when the claim was observed."""
        held = self.holders.get(entity, {})
        for name in (attribute, WHOLE):
            for undo in reversed(held.get(name, ())):
                if undo.unknown_since is None or observed < undo.unknown_since:
                    return undo
        return None

    def cell_before(self, undo: Undo, entity: str, attribute: str, present: Cell = ()) -> tuple[Cell, int | None]:
        """An attribute without the action's effect: what it replaced, with any claims that came to stand beside it."""
        while True:
            replaced, writer = undo.cells[entity, attribute]
            later = {claim.source: claim for claim in present if claim.source != EFFECT}
            present = ranked([*later.values(), *(claim for claim in replaced if claim.source not in later)])
            if (earlier := self.get(writer)) is None or (entity, attribute) not in earlier.cells:
                return marked(present, lapsed=False), None
            undo = earlier
            if not undo.failed:
                return marked(present, lapsed=undo.unknown_since is not None), writer

    def edge_before(self, undo: Undo, edge: Edge) -> tuple[Terms | None, int | None]:
        """An edge without the action's effect."""
        terms, writer = undo.edges[edge]
        while (earlier := self.get(writer)) is not None and earlier.failed:
            terms, writer = earlier.edges[edge]
        return terms, None if earlier is None else writer

    def doubtful_writers(self, edge: Edge, writer: int | None) -> Iterator[tuple[Undo, Terms | None]]:
        """The actions in doubt at the top of an edge's chain, newest first, each with the edge as it found it."""
        while writer in self.open and (undo := self.open[writer]).in_doubt:
            terms, writer = self.edge_before(undo, edge)
            yield undo, terms

    def _holders_of(self, entity: str, attributes: Collection[str] | None) -> list[list[Undo]]:
        held = self.holders.get(entity, {})
        return [held[name] for name in (held if attributes is None else (*attributes, WHOLE)) if name in held]

    def _is_in_chain(self, undo: Undo, entity: str, attribute: str) -> bool:
        later = self.next_holder(undo, entity, attribute)  # it is in the chain, and nearer than the top
        writer = self.writer(entity, attribute) if later is None else later.step
        while writer is not None and writer > undo.step and (above := self.get(writer)) is not None:
            _, writer = above.cells.get((entity, attribute), ((), None))
        return writer == undo.step

    def _add_holder(self, undo: Undo, entity: str, attribute: str) -> None:
        insort(self.holders.setdefault(entity, {}).setdefault(attribute, []), undo, key=step_of)

    def _remove_holders(self, entity: str, attribute: str, start: int, end: int) -> None:
        held = self.holders[entity]
        del held[attribute][start:end]
        if not held[attribute]:
            del held[attribute]
            if not held:
                del self.holders[entity]


def marked(cell: Cell, *, lapsed: bool) -> Cell:
    """The claims of an attribute, with its effect claim as lapsed or not."""
    return tuple([c.but(lapsed=lapsed) if c.source == EFFECT and c.lapsed != lapsed else c for c in cell])
