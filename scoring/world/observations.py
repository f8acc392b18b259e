"""What monitors and operators tell a world: claims, deletes, links, merges and resolutions.

Each function raises EventError before it changes anything, or not at all.
"""

from collections.abc import Callable, Iterable, Mapping
from sys import intern

from pydantic import MISSING

from phigate.models import events, limits
from phigate.models.errors import EventError
from phigate.models.fields import kind_of
from phigate.models.kinds import wrong_type
from phigate.scoring.world.claims import EFFECT, Cell, StoredClaim, admit, require_fit
from phigate.scoring.world.edges import Edge, Terms
from phigate.scoring.world.measures import require_few_checks
from phigate.scoring.world.undo import WHOLE, Undo
from phigate.scoring.world.values import Values, same, shown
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
        intern(name): StoredClaim(
            value, source, confidence, importance, claim_type, observed, step, False, (), trust, decay
        )
        for name, value in event.attributes.items()
    }
    if event.branch is not None and event.branch != events.TRUNK:
        world.branches.assume(event.branch, {entity: claims})
    elif observe(world, entity, claims, limited=True):
        world.graph.verify(entity, step)


def observe(world: World, entity: str, claims: dict[str, StoredClaim], *, limited: bool = False) -> bool:
    """Enters claims about one entity, and returns whether any took effect. Those that are set aside do not."""
    attributes, undos = world.entities.get(entity) or {}, world.undos
    held = entity in undos.holders
    cells: dict[str, Cell] = {}
    keepers: dict[str, Undo] = {}
    added = 0
    for name, new in claims.items():
        if held and (keeper := undos.keeper(entity, name, new.observed)):
            keepers[name] = keeper
        elif name not in attributes:
            cells[name] = (new,)
            added += 1
        elif cell := admit(attributes[name], new, world.now):
            cells[name] = cell
            if limited and len(cell) > 1:
                _require_source_room(cell)
    if added and limited:
        require_room(world, added, len(attributes) + added)
    for keeper in set(keepers.values()) if limited and keepers else ():
        aside = keeper.set_aside | {(entity, name, claims[name].source): claims[name] for name in keepers}
        require_fit(aside.values(), "a lease")
    for name, keeper in keepers.items():
        _set_aside(world, keeper, (entity, name, claims[name].source), claims[name])
    if cells:
        _overwrite(world, entity, cells)
    elif keepers:
        world.review_doubt([entity])
    return bool(cells)


def delete(world: World, entity: str) -> None:
    """Drops an entity's claims and the edges on which it is the dependent. What a lease holds stays until it ends."""
    undos = world.undos
    holders = {undo for held in undos.holders.get(entity, {}).values() for undo in held}
    set_aside = (name for undo in holders for about, name, _ in undo.set_aside if about == entity)
    names = {*world.entities.get(entity, ()), *undos.writers.get(entity, ()), *set_aside}
    retract(world, entity, sorted(names), observed=world.now)
    for edge in () if entity in undos.holders else world.graph.undoable(entity):
        if edge.relation != "REQUIRES":
            world.set_edge(edge, None)


def retract(world: World, entity: str, attributes: list[str], *, observed: float) -> None:
    """Drops every claim on some attributes. Where a lease holds one, that is set aside as a claim would be."""
    cells: dict[str, Cell] = {}
    for name in attributes:
        if keeper := world.undos.keeper(entity, name, observed):
            _set_aside(world, keeper, (entity, name, ""), None)
        else:
            cells[name] = ()
    _overwrite(world, entity, cells)


def lose(world: World, entity: str, attributes: Iterable[str], tool: str, observed: float) -> None:
    """A tool saw these attributes at some time, and what it saw is lost. They are unknown until observed again."""

    def lost(claim: StoredClaim) -> StoredClaim:
        if claim.observed > observed or tool in claim.unconfirmed:
            return claim
        return claim.but(unconfirmed=(*claim.unconfirmed, tool))

    _revise(world, entity, attributes, lost)


def vouch_for(world: World, entity: str, attributes: Iterable[str], reason: str) -> None:
    """A tool or an action is no longer a reason for these attributes to be unknown."""

    def vouched(claim: StoredClaim) -> StoredClaim:
        if reason not in claim.unconfirmed:
            return claim
        return claim.but(unconfirmed=tuple(other for other in claim.unconfirmed if other != reason))

    _revise(world, entity, attributes, vouched)


def _revise(
    world: World, entity: str, attributes: Iterable[str], revised: Callable[[StoredClaim], StoredClaim]
) -> None:
    cells = {name: tuple(map(revised, world.cell(entity, name))) for name in attributes}
    if cells := {name: cell for name, cell in cells.items() if cell != world.cell(entity, name)}:
        world.write(entity, cells)


def link(world: World, event: events.Link) -> None:
    """Adds an edge, or gives it a new condition. Linking again does not mend a broken edge."""
    edge = Edge.of(event)
    for field, entity in (("from", event.from_), ("to", event.to)):
        if entity not in world.entities:
            raise EventError(f"{field}: {entity} has no claim, and both ends of a link need one")
    require_edge_room(world, {edge: event.when})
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
    if event.value is not MISSING and not same(winner[0].value, event.value):
        raise EventError(f"value: {event.source} no longer claims that for {event.attribute} of {event.entity}")
    _overwrite(world, event.entity, {event.attribute: winner})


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
    checks = sum(world.checks(entity) for entity in added)
    require_few_checks(checks, "send its assumptions as claims, and discard the branch")
    world.branches.remove(name, keep_children=True)
    verified = []
    for entity, assumed in sorted(branch.assumptions.items()):
        claims = {attribute: claim.but(step=world.step) for attribute, claim in sorted(assumed.items())}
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


def _require_source_room(cell: Cell) -> None:
    if len(cell) > limits.SOURCES_PER_ATTRIBUTE:
        raise EventError(f"an attribute holds the claims of at most {limits.SOURCES_PER_ATTRIBUTE} sources")
    require_fit(cell, "an attribute")


def require_edge_room(world: World, links: Mapping[Edge, str | None]) -> None:
    """Raises EventError if these edges, with their conditions, would take the world or an entity past its limit."""
    added = sum(edge not in world.graph.edges for edge in links)
    if added > 0 and len(world.graph.edges) + added > world.policy.limits.edges:
        raise EventError(f"the world is at its limit of {world.policy.limits.edges} edges")
    conditions: dict[str, set[str]] = {}
    for edge, when in links.items():
        if when is not None:
            conditions.setdefault(edge.upstream, set()).add(when)
    for entity, linked in conditions.items():
        present = {when for _, when in world.doubtful_edges.fans.get(entity, ()) if when is not None}
        present.update(world.graph.conditions.get(entity, ()))
        if len(present | linked) > max(len(present), limits.WHENS_PER_ENTITY):
            raise EventError(
                f"when: the links to {entity} may have at most {limits.WHENS_PER_ENTITY} different conditions; "
                "use one that it has, or unlink another"
            )


def _overwrite(world: World, entity: str, cells: dict[str, Cell]) -> None:
    """Writes what was observed. Where that retires an effect, its action can no longer undo or hold the attribute."""
    undos = world.undos
    held = entity in undos.holders
    if entity in undos.writers:
        seen = [name for name, cell in cells.items() if all(claim.source != EFFECT for claim in cell)]
        if seen and WHOLE in undos.holders.get(entity, ()) and undos.keeper(entity, WHOLE, world.now) is None:
            seen.append(WHOLE)
        for name in seen:
            undos.set_writer(entity, name, None)
            undos.settle(entity, name, before=world.step)
    world.write(entity, cells)
    if held and entity not in undos.holders:
        world.review_doubt([entity])


def _set_aside(world: World, keeper: Undo, key: tuple[str, str, str], new: StoredClaim | None) -> None:
    earlier = keeper.set_aside.get(key)
    if earlier is None or new is None or new.observed >= earlier.observed:
        keeper.set_aside.pop(key, None)
        keeper.set_aside[key] = new
        if len(keeper.set_aside) > _SET_ASIDE_PER_LEASE:
            del keeper.set_aside[next(iter(keeper.set_aside))]
        world.undos.changed(keeper)
