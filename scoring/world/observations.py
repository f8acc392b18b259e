"""What monitors and operators tell a world: claims, deletes, links, merges and resolutions.

Each function raises EventError before it changes anything, or not at all.
"""

from sys import intern

from phigate.models import events, limits
from phigate.models.errors import EventError
from phigate.models.fields import kind_of
from phigate.models.kinds import wrong_type
from phigate.scoring.world.claims import EFFECT, Cell, Claim, admit
from phigate.scoring.world.edges import Edge, Terms
from phigate.scoring.world.undo import WHOLE, Undo
from phigate.scoring.world.values import Values, shown
from phigate.scoring.world.world import World

_SET_ASIDE_PER_LEASE = 4096


def claim(world: World, event: events.Claim) -> None:
    """Enters a claim event on the trunk, or as assumptions on its branch."""
    policy, entity = world.policy, event.entity
    if event.source == EFFECT:
        raise EventError(f"source: {EFFECT} is kept for the effects of actions")
    if policy.kinds and (problem := type_problem(world, entity, event.attributes)):
        raise EventError(f"attributes: {problem}")
    observed = world.now if event.observed_at is None else min(world.now, event.observed_at.timestamp())
    source, claim_type = intern(event.source), intern(event.claim_type)
    confidence, importance, step = event.confidence, event.importance, world.step
    trust, decay = policy.trust(source), policy.decay(claim_type)
    claims = {
        intern(name): Claim(value, source, confidence, importance, claim_type, observed, step, False, trust, decay)
        for name, value in event.attributes.items()
    }
    if event.branch is not None and event.branch != events.TRUNK:
        world.branches.assume(event.branch, {entity: claims})
    elif observe(world, entity, claims, limited=True):
        world.graph.verify(entity, step)


def observe(world: World, entity: str, claims: dict[str, Claim], *, limited: bool = False) -> bool:
    """Enters claims about one entity, and returns whether any took effect. Those that a lease keeps out do not."""
    attributes = world.entities.get(entity) or {}
    writers = world.undos.writers.get(entity)
    holds = world.undos.holds(entity) if entity in world.undos.leases else None
    cells: dict[str, Cell] = {}
    added = 0
    for name, new in claims.items():
        if holds and (name in holds or WHOLE in holds):
            continue
        if name not in attributes:
            cells[name] = (new,)
            added += 1
        elif cell := admit(attributes[name], new, world.now):
            cells[name] = cell
            if limited and len(cell) > limits.SOURCES_PER_ATTRIBUTE:
                raise EventError(f"an attribute holds the claims of at most {limits.SOURCES_PER_ATTRIBUTE} sources")
    if added and limited:
        require_room(world, added, len(attributes) + added)
    if holds:
        for name, new in claims.items():
            if lease := holds.get(name) or holds.get(WHOLE):
                _set_aside(world, lease, (entity, name, new.source), new)
    if writers:
        _end_writers(world, entity, cells)
    if cells:
        world.write(entity, cells)
    return bool(cells)


def delete(world: World, entity: str) -> None:
    """Drops an entity's claims and the edges on which it is the dependent. What a lease holds stays until it ends."""
    leases = world.undos.leases.get(entity, ())
    set_aside = (name for lease in leases for about, name, _ in lease.set_aside if about == entity)
    retract(world, entity, sorted({*world.entities.get(entity, ()), *world.undos.writers.get(entity, ()), *set_aside}))
    for edge in () if leases else world.graph.undoable(entity):
        world.graph.set_writer(edge, None)


def retract(world: World, entity: str, attributes: list[str]) -> None:
    """Drops every claim on some attributes. Where a lease holds one, that is set aside as a claim would be."""
    holds = world.undos.holds(entity)
    cells: dict[str, Cell] = {}
    for name in attributes:
        if lease := holds.get(name) or holds.get(WHOLE):
            _set_aside(world, lease, (entity, name, ""), None)
            continue
        world.undos.set_writer(entity, name, None)
        if world.cell(entity, name):
            cells[name] = ()
    if cells:
        world.write(entity, cells)


def link(world: World, event: events.Link) -> None:
    """Adds an edge, or gives it a new condition. Linking again does not mend a broken edge."""
    edge = Edge.of(event)
    for field, entity in (("from", event.from_), ("to", event.to)):
        if entity not in world.entities:
            raise EventError(f"{field}: {entity} has no claim, and both ends of a link need one")
    if edge not in world.graph.edges:
        require_edge_room(world, 1)
    world.set_edge(edge, terms_of_link(world, edge, event.when))


def terms_of_link(world: World, edge: Edge, when: str | None) -> Terms:
    """The terms that an edge has once it is linked in this step."""
    present = world.graph.edges.get(edge)
    return Terms(when, world.step if present is None else present.since)


def resolve(world: World, event: events.Resolve) -> None:
    """Leaves one source's claim as the only one on an attribute."""
    winner = tuple(claim for claim in world.cell(event.entity, event.attribute) if claim.source == event.source)
    if not winner:
        raise EventError(f"source: {event.source} has no claim on {event.attribute} of {event.entity}")
    _end_writers(world, event.entity, {event.attribute: winner})
    world.write(event.entity, {event.attribute: winner})


def merge(world: World, name: str) -> None:
    """Enters a branch's assumptions in its parent; on the trunk, as ordinary claims that arrive now."""
    branch = world.branches.get(name)
    if branch.parent != events.TRUNK:
        world.branches.assume(branch.parent, branch.assumptions)
        world.branches.remove(name, keep_children=True)
        return
    added = {
        entity: len(claims.keys() - world.entities.get(entity, {})) for entity, claims in branch.assumptions.items()
    }
    widest = max((len(world.entities.get(entity, ())) + count for entity, count in added.items()), default=0)
    require_room(world, sum(added.values()), widest)
    world.branches.remove(name, keep_children=True)
    verified = []
    for entity, assumed in sorted(branch.assumptions.items()):
        claims = {attribute: claim.with_lapsed(claim.lapsed) for attribute, claim in sorted(assumed.items())}
        for arrived in claims.values():
            arrived.step = world.step
        if observe(world, entity, {k: claim for k, claim in claims.items() if claim.source != EFFECT}):
            verified.append(entity)
    for entity in verified:
        world.graph.verify(entity, world.step)


def type_problem(world: World, entity: str, attributes: Values) -> str | None:
    """What is wrong, if a value is not of the type that the policy's `kinds` declares."""
    declared = world.policy.kinds.get(kind_of(entity))
    if declared is None or (name := wrong_type(declared, attributes)) is None:
        return None
    return f"{name} of {entity} is declared as {declared[name]}, but is {shown(attributes[name])}"


def require_room(world: World, added: int, on_one_entity: int) -> None:
    """Raises EventError if more attributes would take the world or an entity past its limit."""
    if on_one_entity > limits.ATTRIBUTES:
        raise EventError(f"an entity has at most {limits.ATTRIBUTES} attributes")
    if added > 0 and world.attribute_count + added > world.policy.limits.attributes:
        raise EventError(f"the world is at its limit of {world.policy.limits.attributes} attributes")


def require_edge_room(world: World, added: int) -> None:
    """Raises EventError if more edges would take the world past its limit."""
    if added > 0 and len(world.graph.edges) + added > world.policy.limits.edges:
        raise EventError(f"the world is at its limit of {world.policy.limits.edges} edges")


def _end_writers(world: World, entity: str, cells: dict[str, Cell]) -> None:
    """An action can no longer undo an attribute once its effect there has been retired."""
    for attribute, cell in cells.items():
        if world.undos.writer(entity, attribute) is not None and all(claim.source != EFFECT for claim in cell):
            world.undos.set_writer(entity, attribute, None)


def _set_aside(world: World, lease: Undo, key: tuple[str, str, str], new: Claim | None) -> None:
    earlier = lease.set_aside.get(key)
    if earlier is None or new is None or new.observed >= earlier.observed:
        lease.set_aside.pop(key, None)
        lease.set_aside[key] = new
        if len(lease.set_aside) > _SET_ASIDE_PER_LEASE:
            del lease.set_aside[next(iter(lease.set_aside))]
        world.journal["undo", lease.step] = None
