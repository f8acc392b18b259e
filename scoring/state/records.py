"""The stored form of a world: a small record for each attribute, edge and id, so a write costs what it touched.

A key is the JSON array `[world, kind, ...]`, and a value the array `[FORMAT, ...]`. The kinds and their values:

    world                                 now, last active, step, last published [Φ, band], generation, backlog
    policy                                the world's own policy; under the world `*`, the default
    claims    entity, attribute           claims, writer, [contradiction since, forked]
    edge      dependent, relation, upstream   [when, since, suspended], writer
    node      entity                      step of last change, step of last verification
    branch    name                        parent, origin, assumptions
    session   name                        last active, spent, spent at, agent, goal, branch, closed, spent on, drift,
                                          opened
    agent     name                        the same, for a budget per agent
    id        id                          window start, digest; for an action also its Decided fields
    undo      step                        action, held until, unknown since, failed, cells, edges, set aside, derived

A claim is the array of `Claim.row`. Any change to this needs a new FORMAT, and `restore` must go on reading the old.
"""

from collections.abc import Callable
from sys import intern
from typing import Any, NamedTuple

import orjson

from phigate.models.policy.model import Policy
from phigate.models.text import TextScores
from phigate.scoring import format_1
from phigate.scoring.state import policies
from phigate.scoring.state.encoding import FORMAT, Row, fields_of, span, to_bytes
from phigate.scoring.state.tables import Tables
from phigate.scoring.world.branches import Branch
from phigate.scoring.world.claims import Cell, Claim
from phigate.scoring.world.edges import Edge, Node, Terms
from phigate.scoring.world.history import Decided
from phigate.scoring.world.sessions import Session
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
    return FORMAT, _rows(cell), writer, contradiction and (contradiction.since, contradiction.forked)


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


def _session(world: World, key: Any) -> Value:
    if (it := (world.sessions if key[0] == "session" else world.agents).by_name.get(key[1])) is None:
        return None
    return (
        FORMAT,
        it.active,
        it.spent,
        it.spent_at,
        it.agent,
        it.goal,
        it.branch,
        it.closed,
        it.spent_on,
        it.unrelated_calls,
        it.shortfall,
        it.opened,
    )


def _id(world: World, key: Any) -> Value:
    if (seen := world.history.seen.get(key[1])) is None:
        return None
    since, event_id, digest = seen
    if (it := world.history.actions.get(event_id)) is None:
        return FORMAT, since, digest
    decision, content = orjson.Fragment(it.decision), it.content and orjson.Fragment(it.content)
    text = it.text and tuple(it.text)
    return FORMAT, since, digest, decision, it.agent, it.name, it.state, it.step, content, it.deadline, text, it.marks


def _undo(world: World, key: Any) -> Value:
    if (undo := world.undos.by_step.get(key[1])) is None:
        return None
    cells = [(*about, _rows(cell), writer) for about, (cell, writer) in undo.cells.items()]
    edges = [(*edge, terms and tuple(terms), writer) for edge, (terms, writer) in undo.edges.items()]
    set_aside = [(*about, claim and claim.row()) for about, claim in undo.set_aside.items()]
    return FORMAT, undo.action, undo.held_until, undo.unknown_since, undo.failed, cells, edges, set_aside, undo.derived


def _rows(cell: Cell) -> list[Any]:
    return list(map(Claim.row, cell))


_VALUES: dict[str | int, Callable[[World, Any], Value]] = {
    "world": _world,
    "policy": _policy,
    "claims": _claims,
    "edge": _edge,
    "node": _node,
    "branch": _branch,
    "session": _session,
    "agent": _session,
    "id": _id,
    "undo": _undo,
}


def restore(tables: Tables, default_policy: Callable[[int], Policy]) -> World:
    """The world that the store holds. `default_policy` gives the default policy of a generation."""
    name, layers = tables.world, tables.layers
    own, policy = layers.get(key_bytes(name, "world")), layers.get(key_bytes(name, "policy"))
    header = _Header(*fields_of(own)) if own else _Header()
    world = World(tables, policies.loaded(*fields_of(policy)) if policy else default_policy(header.generation), 0.0)
    world.has_own_policy = policy is not None
    _restore_header(world, header)
    journal = world.journal
    edges: list[tuple[Edge, list[Any] | None, int | None]] = []
    for kind in _VALUES.keys() - {"world", "policy"}:
        for key, value in layers.range(*span(name, kind)):
            about, fields = orjson.loads(key)[2:], fields_of(value)
            if value.startswith(b"[1,"):
                fields = format_1.upgrade(str(kind), fields)
            if kind == "edge":
                edges.append((Edge(*about), fields[0], fields[1]))
            else:
                _restore_record(world, str(kind), about, fields)
            journal.clear()
    for edge, terms, writer in edges:
        if terms is not None:
            world.graph.add(edge, Terms(*terms), world.values(edge.upstream) if terms[0] else _exists(world, edge))
        if writer is not None:
            world.graph.set_writer(edge, writer)
    world.history.actions = dict(sorted(world.history.actions.items(), key=lambda item: item[1].step))
    for _, undo in sorted(world.undos.by_step.items(), reverse=True):
        if undo.in_doubt:
            world.undos.hold(undo)
    world.reindex()
    world.violations.critical_flips.clear()
    journal.clear()
    return world


class _Header(NamedTuple):
    now: float = 0.0
    active: float = 0.0
    step: int = 0
    published: Any = None
    generation: int = 0
    backlog: bool = False


def _restore_header(world: World, header: _Header) -> None:
    world.now, world.active, world.step, world.generation = header.now, header.active, header.step, header.generation
    world.published = header.published and tuple(header.published)
    world.tables.now, world.tables.backlog = header.now, header.backlog


def _exists(world: World, edge: Edge) -> dict[str, Any]:
    """An edge with no condition only asks whether its upstream has any attribute."""
    return world.entities.get(edge.upstream, {})


def _restore_record(world: World, kind: str, about: list[Any], fields: list[Any]) -> None:
    match kind:
        case "claims":
            entity, attribute = about[0], intern(about[1])
            rows, writer, contradiction = fields
            if rows:
                world.entities.setdefault(entity, {})[attribute] = _cell(rows)
            if writer is not None:
                world.undos.set_writer(entity, attribute, writer)
            if contradiction is not None:
                world.contradictions.setdefault(entity, {})[attribute] = Contradiction(*contradiction)
        case "id":
            world.history.remember(about[0], fields[1], fields[0])
            if len(fields) > 2:
                decision, agent, name, state, step, content, deadline, text, marks = fields[2:]
                content, text = content and to_bytes(content), text and TextScores(*text)
                decided = Decided(to_bytes(decision), agent, name, state, step, content, deadline, text, marks)
                world.history.actions[about[0]] = decided
        case "undo":
            *life, cells, edges, set_aside, derived = fields
            undo = world.undos.by_step[about[0]] = Undo(about[0], *life)
            undo.derived = [tuple(key) for key in derived]
            undo.cells = {(entity, attribute): (_cell(rows), writer) for entity, attribute, rows, writer in cells}
            undo.edges = {Edge(*edge): (terms and Terms(*terms), writer) for *edge, terms, writer in edges}
            undo.set_aside = {(entity, name, source): row and Claim(*row) for entity, name, source, row in set_aside}
        case "branch":
            parent, origin, rows = fields
            assumptions = {entity: {k: Claim(*row) for k, row in claims.items()} for entity, claims in rows.items()}
            world.branches.put(about[0], Branch(parent, origin and tuple(origin), assumptions))
        case "session" | "agent":
            (world.sessions if kind == "session" else world.agents).by_name[about[0]] = Session(*fields)
        case "node":
            world.graph.nodes[about[0]] = Node(*fields)


def _cell(rows: list[list[Any]]) -> Cell:
    return tuple([Claim(row[0], intern(row[1]), row[2], row[3], intern(row[4]), *row[5:]) for row in rows])
