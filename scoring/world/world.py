"""One world's state, and the two primitives that change it: `write` for claims and `set_edge` for edges.

Both keep every running total up to date, and note in the journal what must be stored again. The totals are never
stored: `reindex` derives them from the claims and edges, after a restart or under a new policy.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from heapq import heappush
from sys import intern
from typing import Literal, NamedTuple

from phigate.models.fields import kind_of
from phigate.models.messages import Band
from phigate.models.policy.model import Policy
from phigate.scoring.state.tables import Tables
from phigate.scoring.world.branches import Branches
from phigate.scoring.world.claims import Cell, dissent, ranked
from phigate.scoring.world.doubt import Doubt, DoubtfulEdges, Reads, doubt_about, values_in
from phigate.scoring.world.edges import Edge, Graph, Terms
from phigate.scoring.world.freshness import Freshness
from phigate.scoring.world.history import History
from phigate.scoring.world.journal import Journal
from phigate.scoring.world.measures import Group, measures_of
from phigate.scoring.world.sessions import AGENTS, SESSIONS, Sessions
from phigate.scoring.world.undo import WHOLE, Undo, UndoLog
from phigate.scoring.world.values import Values, identical, same
from phigate.scoring.world.violations import Ledger, Violations


class Timer(NamedTuple):
    """When a contradiction forks, a lease runs out, or a deleted entity's suspended edges are dropped."""

    due: float
    kind: Literal["fork", "lease", "suspension"]
    step: int = 0
    entity: str = ""
    attribute: str = ""


@dataclass(slots=True)
class Contradiction:
    """Since when an attribute's claims have disagreed, and whether that has forked branches."""

    since: float
    forked: bool = False


class World:
    """The state that a group of agents share."""

    def __init__(self, tables: Tables, policy: Policy, now: float) -> None:
        self.name = tables.world
        self.policy = policy
        self.has_own_policy = False
        self.generation = 0
        """How many changes of the default policy it has taken up."""
        self.now = now
        self.active = now
        self.step = 0
        """Counts the events, and so orders those that share a time."""
        self.published: tuple[float, Band] | None = None
        journal: Journal = {}
        self.journal = journal
        self.tables = tables
        self.table = tables.table

        self.entities: dict[str, dict[str, Cell]] = {}
        self.contradictions: dict[str, dict[str, Contradiction]] = {}
        self.graph = Graph(journal)
        self.branches = Branches(journal)
        self.undos = UndoLog(journal, tables, policy)
        self.history = History(tables, self.undos)
        self.sessions = Sessions(tables, SESSIONS)
        self.agents = Sessions(tables, AGENTS)
        self._reset_totals()

    def _reset_totals(self) -> None:
        self.tables.retain(self.policy.retention)
        self.undos.policy = self.policy
        self.freshness = Freshness(self.policy, self.entities)
        self.measures = measures_of(self.policy)
        self.violations = Violations()
        self._unreserved: dict[str, None] = {}
        self.doubtful_edges = DoubtfulEdges()
        self.timers: list[Timer] = []
        self.attribute_count = 0
        self.contradiction_count = 0
        self.centrality = 0
        """Σ over live entities of 1 + the edges at the entity."""
        self.contested_centrality = 0
        """The same sum over contradictions."""

    def cell(self, entity: str, attribute: str) -> Cell:
        """The claims on an attribute."""
        return self.entities[entity].get(attribute, ()) if entity in self.entities else ()

    def values(self, entity: str) -> Values:
        """An entity's working values."""
        return {attribute: cell[0].value for attribute, cell in self.entities.get(entity, {}).items()}

    def checks(self, entity: str) -> int:
        """The most checks, by constraints and by the conditions of edges, that a write to an entity needs."""
        return len(self.measures.affected(kind_of(entity))) + self.graph.checks(entity)

    def write(self, entity: str, cells: dict[str, Cell], *, undoing: bool = False) -> None:
        """Replaces the claims on some attributes. An entity that is left with none is deleted."""
        existed = entity in self.entities
        attributes = self.entities[entity] if existed else {}
        moved, changed = [], False
        for attribute, cell in cells.items():
            old = attributes.get(attribute, ())
            if cell:
                attributes[attribute] = cell
            elif old:
                del attributes[attribute]
            self.journal["claims", entity, attribute] = None
            if len(cell) > 1 or len(old) > 1:
                self._review_contradiction(entity, attribute, cell)
            if old and cell:
                before, after = old[0], cell[0]
                self.freshness.replace(entity, attribute, before, after, self.now)
                if before.value != after.value or not identical(before.value, after.value):
                    moved.append(attribute)
                    changed = changed or not same(before.value, after.value)
                continue
            if old:
                self.freshness.remove(old[0])
            if cell:
                self.freshness.add(entity, attribute, cell[0], self.now)
            self.attribute_count += bool(cell) - bool(old)
            moved.append(attribute)
            changed = changed or bool(old) or (undoing and bool(cell))
        if existed != bool(attributes):
            self._set_existence(entity, attributes)
            self._review_rules(entity, None)
        elif moved:
            self._review_rules(entity, moved)
        if entity in self.undos.holders:
            self.review_doubt([entity])
        if changed and entity in self.graph.nodes:
            self.graph.change(entity, self.step)

    def set_edge(self, edge: Edge, terms: Terms | None, writer: int | None = None) -> None:
        """Adds, replaces or removes an edge. `writer` is the step of the action that can undo this.

        While its dependent is deleted, a REQUIRES edge is suspended and any other is dropped.
        """
        graph = self.graph
        if terms is not None and edge.dependent in self.entities:
            terms = Terms(terms.when, terms.since)
        elif terms is not None:
            terms = Terms(terms.when, terms.since, self.now) if edge.relation == "REQUIRES" else None
        graph.set_writer(edge, self.step)  # pins both ends, so that they keep their history meanwhile
        if (old := graph.terms(edge)) != terms:
            existed = edge in graph.edges
            if old is not None:
                graph.remove(edge)
            if terms is not None:
                self.add_edge(edge, terms)
            self._count_edge(edge, (edge in graph.edges) - existed)
        graph.set_writer(edge, writer)
        self._review_doubtful_edge(edge)

    def add_edge(self, edge: Edge, terms: Terms | None, writer: int | None = None) -> None:
        """Enters an edge in the graph as it is given. The caller counts it."""
        if terms is not None:
            # An edge with no condition only asks whether its upstream has any attribute.
            upstream = self.values(edge.upstream) if terms.when else self.entities.get(edge.upstream, {})
            self.graph.add(edge, terms, upstream)
            self._watch_suspension(edge, terms)
        if writer is not None:
            self.graph.set_writer(edge, writer)

    def replace(
        self,
        claims: Mapping[tuple[str, str], tuple[Cell, int | None, Contradiction | None]],
        edges: Mapping[Edge, tuple[Terms | None, int | None]],
        nodes: Mapping[str, tuple[int, int]],
        undos: Mapping[int, Undo | None],
    ) -> None:
        """Puts stored records in place of those in memory. The totals follow, and nothing else does."""
        graph, entities, reviewed = self.graph, {entity for entity, _ in claims}, set(edges)
        for step, stored in undos.items():
            for undo in filter(None, (self.undos.open.get(step), stored)):
                entities.update(undo.entities())
                reviewed.update(undo.edges)
            self.undos.replace(step, stored)
            if stored is not None:
                self._watch_lease(stored)
        # Whether an edge is broken depends on the nodes at its ends, so it is entered again if one of those changes.
        edges = {edge: (graph.edges[edge], graph.writers.get(edge)) for it in nodes for edge in graph.at(it)} | {
            **edges
        }
        ends = {end for edge in edges for end in (edge.dependent, edge.upstream) if end in graph.nodes}
        nodes = {end: (graph.nodes[end].changed, graph.nodes[end].verified) for end in ends} | {**nodes}
        for edge in edges:
            if graph.terms(edge) is not None:
                self._count_edge(edge, -(edge in graph.edges))
                graph.remove(edge)
        for (entity, attribute), (cell, writer, contradiction) in claims.items():
            self._replace_cell(entity, intern(attribute), cell)
            self.undos.set_writer(entity, attribute, writer)
            self._replace_contradiction(entity, attribute, contradiction)
        for entity in {entity for entity, _ in claims}:
            self._review_rules(entity, None)
        with graph.marked(nodes):
            for edge, (terms, writer) in edges.items():
                self.add_edge(edge, terms)
                graph.set_writer(edge, writer)
                self._count_edge(edge, edge in graph.edges)
        self.review_doubt(entities, reviewed)

    def renew_edges(self, entity: str) -> None:
        """Brings the edges on which an entity is the dependent into line with whether it exists, as of now."""
        for edge in (*self.graph.needs(entity), *sorted(self.graph.suspended.get(entity, ()))):
            writer = self.graph.writers.get(edge) if edge.relation == "REQUIRES" else None
            self.set_edge(edge, self.graph.terms(edge), writer)

    def doubt_about(self, reads: Reads) -> Doubt:
        """The ways in which actions in doubt could have left some attributes."""
        return doubt_about(self.entities, self.undos, reads)

    def variants(self, entity: str, reads: Collection[str] | None) -> list[Values] | None:
        """The values that an entity may have, as far as they differ in `reads`. None if there are too many."""
        values = self.values(entity)
        if entity not in self.undos.holders:
            return [values]
        endings = self.doubt_about({entity: reads}).endings
        if endings is None:
            return None
        unread = set() if reads is None else self.undos.holders[entity].keys() - {WHOLE, *reads}
        variants: list[Values] = []
        for ending in endings:
            variant = values_in(ending, entity, values)
            # Attributes that are not read still decide whether it exists. No rule can read one named WHOLE.
            variants += [{}, {WHOLE: None}] if unread and variant.keys() <= unread else [variant]
        return variants

    def is_in_doubt(self, undo: Undo) -> bool:
        """Whether anything in the world still depends on how an action ended."""
        if not undo.in_doubt:
            return False
        if undo.cells or undo.held_until is not None:
            return True
        return any(undo in self.doubtful_edges.actions.get(edge, ()) for edge in undo.edges)

    def review_doubt(self, entities: Iterable[str], edges: Iterable[Edge] = ()) -> None:
        """Call it when the holds on these change. It notes the edges that they would have in any ending."""
        for entity in entities:
            if entity in self.undos.holders or entity in self.violations.reserving:
                self._unreserved[entity] = None
            else:
                self._unreserved.pop(entity, None)
            if entity in self.graph.suspended or entity in self.graph.nodes:
                for edge in (*self.graph.suspended.get(entity, ()), *self.graph.undoable(entity)):
                    self._review_doubtful_edge(edge)
        for edge in edges:
            self._review_doubtful_edge(edge)

    def reserve_for_doubt(self) -> None:
        """Sets aside what each held entity takes in its worst ending. Whoever reads a reservation calls this first.

        Most leases end before another action asks, so this work waits until then.
        """
        while self._unreserved:
            entity, _ = self._unreserved.popitem()
            worst = {}
            if entity in self.undos.holders and (caps := self.measures.caps(kind_of(entity))):
                worst = {cap: cap.worst_portions(entity, self.variants(entity, cap.reads)) for cap in caps}
            self.violations.reserve(entity, worst)

    def occupants(self, ledger: Ledger, group: Group) -> list[str]:
        """The entities that count in a group in any ending, unless they are too many to be worth naming."""
        self.reserve_for_doubt()
        return ledger.occupants(group)

    def reindex(self) -> None:
        """Derives every running total from the claims and edges, under the present policy."""
        policy = self.policy
        self._reset_totals()
        for undo in self.undos.open.values():
            self._watch_lease(undo.rated(policy))
        for branch in self.branches.by_name.values():
            branch.rated(policy)
        for entity, attributes in self.entities.items():
            self.attribute_count += len(attributes)
            self.centrality += 1 + self.graph.degree(entity)
            for attribute, cell in attributes.items():
                for claim in cell:
                    claim.rated(policy)
                self.freshness.add(entity, attribute, cell[0], self.now)
            self._review_rules(entity, None)
        self.review_doubt(self.undos.holders, self.graph.writers)
        for suspended in self.graph.suspended.values():
            for edge, terms in suspended.items():
                self._watch_suspension(edge, terms)
        for entity, contradictions in self.contradictions.items():
            for attribute, contradiction in contradictions.items():
                self._count_contradiction(entity, 1)
                if not contradiction.forked:
                    heappush(self.timers, Timer(contradiction.since + policy.fork_after, "fork", 0, entity, attribute))

    def adopt(self, policy: Policy) -> None:
        """Puts the world under another policy. New trust can change which claim is the working one."""
        ledgers = self.violations.ledgers.values()
        violated = {(ledger.measure.constraint.id, group) for ledger in ledgers for group in ledger.violated}
        self.policy = policy
        self.reindex()
        shared = [(e, name) for e, cells in self.entities.items() for name, cell in cells.items() if len(cell) > 1]
        for entity, attribute in sorted(shared):
            if (cell := ranked(self.cell(entity, attribute))) != self.cell(entity, attribute):
                self.write(entity, {attribute: cell})
        flips = self.violations.critical_flips
        flips.update({(ledger, group): (ledger.measure.constraint.id, group) in violated for ledger, group in flips})

    def _replace_cell(self, entity: str, attribute: str, cell: Cell) -> None:
        attributes = self.entities.setdefault(entity, {})
        existed = bool(attributes)
        if old := attributes.get(attribute, ()):
            self.freshness.remove(old[0])
        if cell:
            attributes[attribute] = tuple([claim.rated(self.policy) for claim in cell])
            self.freshness.add(entity, attribute, cell[0], self.now)
        elif old:
            del attributes[attribute]
        if not attributes:
            del self.entities[entity]
        self.attribute_count += bool(cell) - bool(old)
        self.centrality += (bool(attributes) - existed) * (1 + self.graph.degree(entity))

    def _replace_contradiction(self, entity: str, attribute: str, new: Contradiction | None) -> None:
        if attribute in self.contradictions.get(entity, ()):
            del self.contradictions[entity][attribute]
            if not self.contradictions[entity]:
                del self.contradictions[entity]
            self._count_contradiction(entity, -1)
        if new is not None:
            self.contradictions.setdefault(entity, {})[attribute] = new
            self._count_contradiction(entity, 1)
            if not new.forked:
                heappush(self.timers, Timer(new.since + self.policy.fork_after, "fork", 0, entity, attribute))

    def _set_existence(self, entity: str, attributes: dict[str, Cell]) -> None:
        if attributes:
            self.entities[entity] = attributes
            self.centrality += 1 + self.graph.degree(entity)
        else:
            del self.entities[entity]
            self.centrality -= 1 + self.graph.degree(entity)
        if entity in self.graph.nodes or entity in self.graph.suspended:
            self.renew_edges(entity)

    def _review_rules(self, entity: str, moved: list[str] | None) -> None:
        measures = self.measures.affected(kind_of(entity), moved)
        node = self.graph.nodes.get(entity)
        if measures or (node is not None and node.fans):
            values = self.values(entity)
            for measure in measures:
                self.violations.recount(measure, entity, values)
            if node is not None:
                self.graph.review(entity, values, moved)

    def _review_doubtful_edge(self, edge: Edge) -> None:
        graph, held = self.graph, self.undos.holders.get(edge.dependent, {})
        writes = list(self.undos.doubtful_writers(edge, graph.writers.get(edge)))
        conditions: set[str | None] = set()
        actions = [undo for undo, _ in writes]
        if edge.dependent in self.entities:
            conditions = {terms.when for _, terms in writes if terms is not None}
            conditions -= {graph.edges[edge].when} if edge in graph.edges else set()
        elif held.keys() - {WHOLE}:
            conditions = {terms.when for terms in (graph.terms(edge), *(terms for _, terms in writes)) if terms}
            actions += {holders[-1]: None for _, holders in sorted(held.items())}
        if conditions or edge in self.doubtful_edges.conditions:
            self.doubtful_edges.put(edge, conditions, actions)

    def _watch_lease(self, undo: Undo) -> None:
        if undo.held_until is not None:
            heappush(self.timers, Timer(undo.held_until, "lease", undo.step))

    def _watch_suspension(self, edge: Edge, terms: Terms) -> None:
        if terms.suspended is not None:
            heappush(self.timers, Timer(terms.suspended + self.policy.retention.ids, "suspension", 0, edge.dependent))

    def _review_contradiction(self, entity: str, attribute: str, cell: Cell) -> None:
        losers = dissent(cell)
        contradiction = self.contradictions.get(entity, {}).get(attribute)
        if contradiction is not None and contradiction.forked:
            self.branches.follow(entity, attribute, losers)
        if bool(losers) != (contradiction is not None):
            self._replace_contradiction(entity, attribute, Contradiction(self.now) if losers else None)

    def _count_contradiction(self, entity: str, sign: int) -> None:
        self.contradiction_count += sign
        self.contested_centrality += sign * (1 + self.graph.degree(entity))

    def _count_edge(self, edge: Edge, sign: int) -> None:
        for entity in (edge.dependent, edge.upstream):
            self.centrality += sign * (entity in self.entities)
            self.contested_centrality += sign * len(self.contradictions.get(entity, ()))
