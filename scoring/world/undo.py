"""What each unfinished action replaced, and what its lease holds.

An attribute or edge that an action wrote names that action as its *writer*, until a later event writes there or the
action succeeds. A failure puts back only what the action is still the writer of. What it replaced includes the writer
before it, so the writes to one attribute form a chain, and an undo skips the links of that chain that have failed.
A lease holds an attribute from anywhere in its chain, until a later link becomes final.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from phigate.scoring.world.claims import EFFECT, Cell, Claim, ranked
from phigate.scoring.world.edges import Edge, Terms
from phigate.scoring.world.journal import Journal
from phigate.scoring.world.values import Values

WHOLE = ""
"""In place of an attribute: the entity itself, which a leased delete holds."""

_LEASES_TO_COMBINE = 6


@dataclass(slots=True, eq=False)
class Undo:
    """One allowed action that has not succeeded. Each entry is what stood there before, and its writer."""

    step: int
    action: str
    held_until: float | None = None
    timed_out: bool = False
    failed: bool = False
    cells: dict[tuple[str, str], tuple[Cell, int | None]] = field(default_factory=dict)
    edges: dict[Edge, tuple[Terms | None, int | None]] = field(default_factory=dict)
    set_aside: dict[tuple[str, str, str], Claim | None] = field(default_factory=dict)
    """The claims that its lease kept out, by entity, attribute and source, in order. None drops them all."""

    def entities(self) -> list[str]:
        """The entities whose attributes it wrote."""
        return sorted({entity for entity, _ in self.cells})


class UndoLog:
    """The undos of a world, the writer of each attribute, and the leases on each entity."""

    def __init__(self, journal: Journal) -> None:
        self.by_step: dict[int, Undo] = {}
        self.writers: dict[str, dict[str, int]] = {}
        self.leases: dict[str, dict[Undo, set[str]]] = {}
        """By entity, the attributes that each lease holds, oldest lease first."""
        self._journal = journal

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

    def holds(self, entity: str) -> dict[str, Undo]:
        """The latest lease on each held attribute of an entity."""
        return {attribute: undo for undo, held in self.leases.get(entity, {}).items() for attribute in held}

    def hold(self, undo: Undo, entity: str, attributes: Iterable[str]) -> None:
        """Puts attributes under the latest lease."""
        self.leases.setdefault(entity, {}).setdefault(undo, set()).update(attributes)

    def end_lease(self, undo: Undo) -> None:
        """Lets go of all that an action holds."""
        for entity in undo.entities() if undo.held_until is not None else ():
            self._let_go(undo, entity)
        undo.held_until = None

    def supersede(self, final: Undo, entity: str, attribute: str) -> None:
        """A write is final, so no earlier lease can undo that attribute, or holds it."""
        for undo, held in list(self.leases.get(entity, {}).items()):
            if undo.step < final.step and attribute in held:
                held.remove(attribute)
                del undo.cells[entity, attribute]
                self._journal["undo", undo.step] = None
                if not held:
                    self._let_go(undo, entity)

    def _let_go(self, undo: Undo, entity: str) -> None:
        del self.leases[entity][undo]
        if not self.leases[entity]:
            del self.leases[entity]

    def cell_before(self, undo: Undo, entity: str, attribute: str, present: Cell = ()) -> tuple[Cell, int | None]:
        """An attribute without the action's effect: what it replaced, with any claims that came to stand beside it."""
        while True:
            replaced, writer = undo.cells[entity, attribute]
            later = {claim.source: claim for claim in present if claim.source != EFFECT}
            present = ranked([*later.values(), *(claim for claim in replaced if claim.source not in later)])
            if writer not in self.by_step:
                return present, None
            undo = self.by_step[writer]
            if not undo.failed:
                return present, writer

    def edge_before(self, undo: Undo, edge: Edge) -> tuple[Terms | None, int | None]:
        """An edge without the action's effect."""
        terms, writer = undo.edges[edge]
        while writer in self.by_step and self.by_step[writer].failed:
            terms, writer = self.by_step[writer].edges[edge]
        return terms, writer if writer in self.by_step else None

    def variants(self, entity: str, values: Values, reads: frozenset[str] | None) -> list[Values] | None:
        """The values that an entity has under each mix of its leases' outcomes. None if there are too many."""
        leases = self.leases.get(entity, {})
        relevant = [undo for undo, held in leases.items() if reads is None or WHOLE in held or reads.intersection(held)]
        if len(relevant) > _LEASES_TO_COMBINE:
            return None
        variants = [values]
        for undo in reversed(relevant):
            old = {attribute: self.cell_before(undo, entity, attribute)[0] for attribute in sorted(leases[undo])}
            restored = {attribute: cell[0].value for attribute, cell in old.items() if cell}
            variants += [{k: v for k, v in variant.items() if k not in old} | restored for variant in variants]
        return variants
