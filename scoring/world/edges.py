"""The dependency graph, and which of its edges are broken.

The edges that leave an entity are grouped in fans, by relation and condition. Deleting the entity, or failing a
condition, breaks a whole fan with one flag. A change moves only the edges that are still intact, and a verification
only those that are not. So an event at a hub with 10,000 edges costs, on average, what it does anywhere else.
Each different condition is tested when an attribute that it reads changes, so a link may add only so many to an entity.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from phigate.models import limits
from phigate.models.effects import EdgeFields
from phigate.models.policy.cel.expressions import edge_condition
from phigate.scoring.world.journal import Journal
from phigate.scoring.world.values import Values

WEIGHT_OF_CHANGE = {"REQUIRES": 1.0, "DEPENDS_ON": 0.4, "PRODUCES": 0.2, "SUPPORTS": 0.2, "INVALIDATES": 0.2}
WEIGHT_OF_DELETE = {"REQUIRES": 1.0, "DEPENDS_ON": 0.8, "PRODUCES": 0.4, "SUPPORTS": 0.4, "INVALIDATES": 0.2}


class Edge(NamedTuple):
    """An edge, named by its ends' roles."""

    dependent: str
    relation: str
    upstream: str

    @classmethod
    def of(cls, link: EdgeFields) -> "Edge":
        """A REQUIRES B and A DEPENDS_ON B make A the dependent. The other relations make it B."""
        if link.relation in ("REQUIRES", "DEPENDS_ON"):
            return cls(link.from_, link.relation, link.to)
        return cls(link.to, link.relation, link.from_)


class Terms(NamedTuple):
    """An edge's condition, the step at which it was linked, and when its dependent was deleted, if it is suspended."""

    when: str | None
    since: int
    suspended: float | None = None


class Fan:
    """The edges of one relation and condition that rest on one entity, by their dependents."""

    __slots__ = ("condition", "cut", "dependents", "intact", "relation")

    def __init__(self, relation: str, when: str | None) -> None:
        self.relation = relation
        self.condition = edge_condition(when) if when is not None else None
        self.dependents: set[str] = set()
        self.intact: set[str] = set()
        """The dependents that were verified since the entity last changed. For REQUIRES, all of them."""
        self.cut = False

    def cut_by(self, values: Values) -> bool:
        """Whether these values of the entity break every edge here."""
        if not values:
            return self.relation != "INVALIDATES"
        return self.condition is not None and self.condition.test(values) is not True

    def reads_any(self, attributes: Collection[str]) -> bool:
        """Whether writing these attributes can change `cut_by`, of an entity that exists before and after."""
        condition = self.condition
        return condition is not None and (condition.reads is None or not condition.reads.isdisjoint(attributes))

    def broken(self) -> int:
        """How many of the edges are broken."""
        return len(self.dependents) - (0 if self.cut else len(self.intact))


class Node:
    """An entity's place in the graph."""

    __slots__ = ("changed", "degree", "fans", "needs", "neighbours", "pins", "unverified", "verified")

    def __init__(self, changed: int = 0, verified: int = 0) -> None:
        self.changed = changed
        self.verified = verified
        self.degree = 0
        self.pins = 0
        """Edges here that an undo may bring back; their state needs `changed` and `verified` kept meanwhile."""
        self.fans: dict[tuple[str, str | None], Fan] = {}
        self.needs: set[Edge] = set()
        self.unverified: dict[Edge, Fan] = {}
        self.neighbours: dict[str, int] = {}


class Graph:
    """All the edges of a world."""

    def __init__(self, journal: Journal) -> None:
        self.edges: dict[Edge, Terms] = {}
        self.suspended: dict[str, dict[Edge, Terms]] = {}
        """The REQUIRES edges of each deleted entity, which come back if it does."""
        self.nodes: dict[str, Node] = {}
        self.conditions: dict[str, dict[str, int]] = {}
        """How many edges rest on each entity with each condition. Suspended edges count, since they may come back."""
        self.writers: dict[Edge, int] = {}
        """The step of the action that last linked or unlinked an edge, while it can still be undone."""
        self._written: dict[str, set[Edge]] = {}
        self.broken = 0
        self._journal = journal

    def terms(self, edge: Edge) -> Terms | None:
        """The terms of an edge that exists or is suspended."""
        return self.edges.get(edge) or self.suspended.get(edge.dependent, {}).get(edge)

    def degree(self, entity: str) -> int:
        """The number of edges at an entity."""
        node = self.nodes.get(entity)
        return node.degree if node else 0

    def checks(self, entity: str, attributes: Collection[str] | None = None) -> int:
        """What it costs to test the conditions on an entity that read these attributes. None means all of them."""
        if entity not in self.conditions or entity not in self.nodes:
            return 0
        return sum(
            limits.CHECKS_PER_LOOPING_WHEN if fan.condition.loops else 1
            for fan in self.nodes[entity].fans.values()
            if fan.condition is not None and (attributes is None or fan.reads_any(attributes))
        )

    def needs(self, entity: str) -> list[Edge]:
        """The edges on which an entity is the dependent."""
        node = self.nodes.get(entity)
        return sorted(node.needs) if node else []

    def at(self, entity: str) -> list[Edge]:
        """The edges at an entity."""
        if (node := self.nodes.get(entity)) is None:
            return []
        return [*node.needs, *(Edge(it, fan.relation, entity) for fan in node.fans.values() for it in fan.dependents)]

    @contextmanager
    def marked(self, steps: Mapping[str, tuple[int, int]]) -> Iterator[None]:
        """Sets when some entities last changed and were verified, and keeps their nodes while edges are entered."""
        for entity, (changed, verified) in steps.items():
            node = self._node(entity)
            node.changed, node.verified, node.pins = changed, verified, node.pins + 1
        yield
        for entity in steps:
            self.nodes[entity].pins -= 1
            self._drop_if_unused(entity)

    def undoable(self, entity: str) -> list[Edge]:
        """The edges, present or not, that have a writer and on which an entity is the dependent."""
        return sorted(self._written.get(entity, ()))

    def is_broken(self, edge: Edge) -> bool:
        """Whether an edge that exists is broken."""
        fan = self.nodes[edge.upstream].fans[edge.relation, self.edges[edge].when]
        return fan.cut or edge.dependent not in fan.intact

    def invalidated_by(self, entity: str) -> str | None:
        """An entity that INVALIDATES this one, and has changed since this one was verified."""
        node = self.nodes.get(entity)
        if node is None or not node.unverified:
            return None
        return min((edge.upstream for edge in node.unverified if edge.relation == "INVALIDATES"), default=None)

    def broken_dependents(self) -> Iterator[str]:
        """The dependent of each broken edge."""
        for node in self.nodes.values() if self.broken else ():
            for fan in node.fans.values():
                if fan.broken():
                    yield from fan.dependents if fan.cut else fan.dependents - fan.intact

    def count_dependents(self, entities: Collection[str], hops: int, most: int) -> int:
        """How many other entities depend on these within `hops`, counted up to `most`."""
        seen, frontier = set(entities), set(entities)
        for _ in range(hops):
            reached: set[str] = set()
            for fan in (fan for entity in frontier if entity in self.nodes for fan in self.nodes[entity].fans.values()):
                if len(fan.dependents) - len(entities) >= most:
                    return most
                reached |= fan.dependents
            frontier = reached - seen
            seen |= frontier
            if not frontier or len(seen) - len(entities) >= most:
                break
        return min(most, len(seen) - len(entities))

    def add(self, edge: Edge, terms: Terms, upstream_values: Values) -> None:
        """Adds an edge that neither exists nor is suspended."""
        self._count_condition(edge.upstream, terms, 1)
        if terms.suspended is not None:
            self.suspended.setdefault(edge.dependent, {})[edge] = terms
            return
        dependent, upstream = self._node(edge.dependent), self._node(edge.upstream)
        fan = upstream.fans.get((edge.relation, terms.when))
        if fan is None:
            fan = upstream.fans[edge.relation, terms.when] = Fan(edge.relation, terms.when)
            fan.cut = fan.cut_by(upstream_values)
        fan.dependents.add(edge.dependent)
        if edge.relation != "REQUIRES" and upstream.changed > max(terms.since, dependent.verified):
            dependent.unverified[edge] = fan
        else:
            fan.intact.add(edge.dependent)
        dependent.needs.add(edge)
        self.edges[edge] = terms
        self.broken += self.is_broken(edge)
        self._connect(edge, 1)

    def remove(self, edge: Edge) -> None:
        """Removes an edge that exists or is suspended."""
        if edge not in self.edges:
            self._count_condition(edge.upstream, self.suspended[edge.dependent].pop(edge), -1)
            if not self.suspended[edge.dependent]:
                del self.suspended[edge.dependent]
            return
        self._count_condition(edge.upstream, self.edges[edge], -1)
        self.broken -= self.is_broken(edge)
        dependent, upstream = self.nodes[edge.dependent], self.nodes[edge.upstream]
        key = edge.relation, self.edges.pop(edge).when
        fan = upstream.fans[key]
        fan.dependents.remove(edge.dependent)
        fan.intact.discard(edge.dependent)
        if not fan.dependents:
            del upstream.fans[key]
        dependent.needs.remove(edge)
        dependent.unverified.pop(edge, None)
        self._connect(edge, -1)

    def set_writer(self, edge: Edge, step: int | None) -> None:
        """Notes which action can undo an edge's present state, if any."""
        pins = (step is not None) - (self.writers.pop(edge, None) is not None)
        if step is not None:
            self.writers[edge] = step
        self._journal["edge", *edge] = None
        if not pins:
            return
        written = self._written.setdefault(edge.dependent, set())
        written ^= {edge}
        if not written:
            del self._written[edge.dependent]
        for entity in (edge.dependent, edge.upstream):
            self._node(entity).pins += pins
            self._drop_if_unused(entity)

    def review(self, entity: str, values: Values, moved: Collection[str] | None) -> None:
        """Tests an entity's new values against the edges that rest on it. `moved` is None if all may be new."""
        for fan in self.nodes[entity].fans.values():
            if (moved is None or fan.reads_any(moved)) and fan.cut != fan.cut_by(values):
                self.broken -= fan.broken()
                fan.cut = not fan.cut
                self.broken += fan.broken()

    def change(self, entity: str, step: int) -> None:
        """An entity changed: what rests on it needs verifying."""
        node = self.nodes[entity]
        affected = bool(node.pins)
        for fan in node.fans.values():
            if fan.intact and fan.relation != "REQUIRES":
                affected = True
                for dependent in fan.intact:
                    self.nodes[dependent].unverified[Edge(dependent, fan.relation, entity)] = fan
                self.broken += 0 if fan.cut else len(fan.intact)
                fan.intact = set()
        if affected:
            node.changed = step
            self._journal["node", entity] = None

    def verify(self, entity: str, step: int) -> None:
        """An entity was observed or set. Call it after the step's changes, so that doing both leaves an edge intact."""
        node = self.nodes.get(entity)
        if node is not None and (node.unverified or node.pins):
            for fan in node.unverified.values():
                fan.intact.add(entity)
                self.broken -= not fan.cut
            node.unverified = {}
            node.verified = step
            self._journal["node", entity] = None

    def _node(self, entity: str) -> Node:
        if entity not in self.nodes:
            self.nodes[entity] = Node()
        return self.nodes[entity]

    def _count_condition(self, upstream: str, terms: Terms, count: int) -> None:
        if terms.when is None:
            return
        counts = self.conditions.setdefault(upstream, {})
        counts[terms.when] = counts.get(terms.when, 0) + count
        if not counts[terms.when]:
            del counts[terms.when]
        if not counts:
            del self.conditions[upstream]

    def _connect(self, edge: Edge, count: int) -> None:
        self._journal["edge", *edge] = None
        for entity, other in ((edge.dependent, edge.upstream), (edge.upstream, edge.dependent)):
            node = self.nodes[entity]
            node.degree += count
            node.neighbours[other] = node.neighbours.get(other, 0) + count
            if not node.neighbours[other]:
                del node.neighbours[other]
            self._drop_if_unused(entity)

    def _drop_if_unused(self, entity: str) -> None:
        node = self.nodes[entity]
        if not node.degree and not node.pins:
            del self.nodes[entity]
            if node.changed or node.verified:
                self._journal["node", entity] = None
