"""The stored form of a world: a small record for each attribute and edge, so a write costs what it touched.

A key is the JSON array `[world, kind, ...]`, and a value the array `[FORMAT, ...]`. The kinds and their values:

    world                                 now, last active, step, last published [Φ, band], generation, backlog
    policy                                the world's own policy; under the world `*`, the default
    claims    entity, attribute           claims, writer, [contradiction since, forked]
    edge      dependent, relation, upstream   [when, since, suspended], writer
    node      entity                      step of last change, step of last verification
    branch    name                        parent, origin, assumptions
    undo      step                        `Undo.row`, while it is open

These are in memory while the world is in use. What grows with events is in tables, which tables.py reads on demand.
A claim is the array of `StoredClaim.row`. Any change to this needs a new FORMAT, and an upgrade from the old.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from sys import intern
from typing import Any, NamedTuple

import orjson

from phigate.models.policy.model import Policy
from phigate.scoring.state import policies
from phigate.scoring.state.encoding import FORMAT, Row, fields_of, span, to_bytes
from phigate.scoring.state.tables import Tables
from phigate.scoring.world.branches import StoredBranch
from phigate.scoring.world.claims import StoredClaim, cell_of, rows_of
from phigate.scoring.world.edges import Edge, Node, Terms
from phigate.scoring.world.undo import Undo
from phigate.scoring.world.world import Contradiction, World

Value = tuple[Any, ...] | None


def key_bytes(*parts: str | int) -> bytes:
    """A record's key."""
    return to_bytes(parts)


def flush(world: World, rows: list[Row]) -> None:
    """Encodes what the world has changed, after `rows`, into its top layer."""
    name, journal = world.name, world.journal
    journal["world",] = None
    rows += [((name, *key), _VALUES[key[0]](world, key)) for key in journal]
    journal.clear()
    world.tables.flush(rows)


def is_empty(world: World) -> bool:
    """Whether the world has no record but that of its clock."""
    flush(world, [])
    own = key_bytes(world.name, "world")
    return all(key == own for key, _ in world.tables.layers.range(*span(world.name)))


def _world(world: World, _: Any) -> Value:
    return FORMAT, world.now, world.active, world.step, world.published, world.generation, world.tables.backlog


def _policy(world: World, _: Any) -> Value:
    return (FORMAT, policies.dumped(world.policy)) if world.has_own_policy else None


def _claims(world: World, key: Any) -> Value:
    _, entity, attribute = key
    cell, writer = world.cell(entity, attribute), world.undos.writer(entity, attribute)
    if len(cell) == 1:
        return FORMAT, (cell[0].row(),), writer, None
    if not cell and writer is None:
        return None
    contradiction = world.contradictions.get(entity, {}).get(attribute)
    return FORMAT, rows_of(cell), writer, contradiction and (contradiction.since, contradiction.forked)


def _edge(world: World, key: Any) -> Value:
    edge = Edge(*key[1:])
    terms, writer = world.graph.terms(edge), world.graph.writers.get(edge)
    return None if terms is None and writer is None else (FORMAT, terms and tuple(terms), writer)


def _node(world: World, key: Any) -> Value:
    node = world.graph.nodes.get(key[1])
    return (FORMAT, node.changed, node.verified) if node is not None and (node.changed or node.verified) else None


def _branch(world: World, key: Any) -> Value:
    if (branch := world.branches.by_name.get(key[1])) is None:
        return None
    assumptions = {entity: {k: c.row() for k, c in claims.items()} for entity, claims in branch.assumptions.items()}
    return FORMAT, branch.parent, branch.origin, assumptions


def _undo(world: World, key: Any) -> Value:
    undo = world.undos.open.get(key[1])
    return None if undo is None else (FORMAT, *undo.row())


_VALUES: dict[str | int, Callable[[World, Any], Value]] = {
    "world": _world,
    "policy": _policy,
    "claims": _claims,
    "edge": _edge,
    "node": _node,
    "branch": _branch,
    "undo": _undo,
}
KINDS = tuple(map(str, _VALUES))


def restore(tables: Tables, default_policy: Callable[[int], Policy]) -> World:
    """The world that the store holds. `default_policy` gives the default policy of a generation."""
    name, layers = tables.world, tables.layers
    header, policy = _header(tables), stored_policy(tables)
    world = World(tables, policy or default_policy(header.generation), 0.0)
    world.has_own_policy = policy is not None
    _set_header(world, header)

    def stored(kind: str) -> Iterator[tuple[list[Any], list[Any]]]:
        for key, value in layers.range(*span(name, kind)):
            yield orjson.loads(key)[2:], fields_of(value)
            world.journal.clear()

    for (entity, attribute), (rows, writer, contradiction) in stored("claims"):
        if rows:
            world.entities.setdefault(entity, {})[intern(attribute)] = cell_of(rows)
        if writer is not None:
            world.undos.set_writer(entity, attribute, writer)
        if contradiction is not None:
            world.contradictions.setdefault(entity, {})[attribute] = Contradiction(*contradiction)
    for (entity,), fields in stored("node"):
        world.graph.nodes[entity] = Node(*fields)
    for edge, (terms, writer) in stored("edge"):
        world.add_edge(Edge(*edge), terms and Terms(*terms), writer)
    for (branch,), fields in stored("branch"):
        world.branches.put(branch, _branch_of(*fields))
    for (step,), fields in stored("undo"):
        world.undos.replace(step, Undo.of(*fields))
    world.reindex()
    world.violations.critical_flips.clear()
    return world


def stored_policy(tables: Tables) -> Policy | None:
    """A world's own policy."""
    stored = tables.layers.get(key_bytes(tables.world, "policy"))
    return None if stored is None else policies.loaded(*fields_of(stored))


def refresh(world: World, keys: Iterable[bytes]) -> bool:
    """Makes a world what `restore` would, given the keys in which it differs from the store, and at their cost.

    Returns False, with nothing done, if its policy is among the differences.
    """
    tables, changed = world.tables, defaultdict[str, dict[Any, Any]](dict)
    for key in keys:
        _, kind, *about = orjson.loads(key)
        if kind in _VALUES:
            value = tables.layers.get(key)
            changed[kind][tuple(about)] = value and fields_of(value)
    header = _header(tables)
    if "policy" in changed or (header.generation != world.generation and not world.has_own_policy):
        return False
    tables.refresh()
    _set_header(world, header)
    world.freshness.advance(world.now)
    for (name,), fields in changed["branch"].items():
        world.branches.replace(name, fields and _branch_of(*fields).rated(world.policy))
    claims = {about: fields or ((), None, None) for about, fields in changed["claims"].items()}
    edges = {Edge(*edge): fields or (None, None) for edge, fields in changed["edge"].items()}
    world.replace(
        {about: (cell_of(rows), writer, it and Contradiction(*it)) for about, (rows, writer, it) in claims.items()},
        {edge: (terms and Terms(*terms), writer) for edge, (terms, writer) in edges.items()},
        {entity: fields or (0, 0) for (entity,), fields in changed["node"].items()},
        {step: fields and Undo.of(*fields) for (step,), fields in changed["undo"].items()},
    )
    world.violations.critical_flips.clear()
    world.journal.clear()
    return True


class _Header(NamedTuple):
    now: float = 0.0
    active: float = 0.0
    step: int = 0
    published: Any = None
    generation: int = 0
    backlog: bool = False


def _header(tables: Tables) -> _Header:
    own = tables.layers.get(key_bytes(tables.world, "world"))
    return _Header(*fields_of(own)) if own else _Header()


def _set_header(world: World, header: _Header) -> None:
    world.now, world.active, world.step, world.generation = header.now, header.active, header.step, header.generation
    world.published = header.published and tuple(header.published)
    world.tables.now, world.tables.backlog = header.now, header.backlog


def _branch_of(parent: str, origin: Any, rows: dict[str, Any]) -> StoredBranch:
    assumptions = {entity: {k: StoredClaim(*row) for k, row in claims.items()} for entity, claims in rows.items()}
    return StoredBranch(parent, origin and tuple(origin), assumptions)
