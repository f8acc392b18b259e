"""Reads a world for people and prompts. Nothing here changes it, and each list costs a bounded amount of work."""

from collections.abc import Iterable
from datetime import UTC, datetime
from itertools import chain, islice
from typing import Any

from phigate.models.views import (
    BranchView,
    ClaimView,
    ContradictionView,
    DoubtView,
    EdgeView,
    EntityScore,
    EntityView,
    ViolationView,
    WorldView,
)
from phigate.scoring.coherence import Coherence, entity_coherence, violations_of, world_coherence
from phigate.scoring.outputs import describe_violation, world_state
from phigate.scoring.world.claims import StoredClaim
from phigate.scoring.world.freshness import STALE
from phigate.scoring.world.measures import Group
from phigate.scoring.world.undo import Undo
from phigate.scoring.world.violations import Ledger
from phigate.scoring.world.world import World

_CANDIDATES = 250
"""How many entities of each kind of trouble are ranked. In a larger world the rankings are over this sample."""
_HOLDS = 10_000
"""How many holds on attributes and edges are looked through for the actions in doubt."""


def world_view(world: World, limit: int = 20) -> WorldView:
    """A world as of its last event, with up to `limit` entries in each list."""
    ledgers = world.violations.ledgers.values()
    violations = [(ledger, group) for ledger in ledgers for group in islice(ledger.violated, limit)]
    candidates = _troubled_entities(world, violations)
    scores = sorted(((entity_coherence(world, it), it) for it in candidates), key=lambda pair: (pair[0].score, pair[1]))
    claims = [(e, name, cell[0]) for e in candidates for name, cell in world.entities[e].items()]
    stale = [found for found in claims if found[2].age_group == STALE]
    stale.sort(key=lambda found: (-found[2].importance, found[2].freshness(world.now), found[:2]))
    return WorldView(
        world=world.name,
        **_scored(world_coherence(world, world.now)),
        world_state=world_state(world),
        policy_version=world.policy.version,
        at=datetime.fromtimestamp(world.now, UTC),
        least_coherent=[EntityScore(entity=entity, **_scored(coherence)) for coherence, entity in scores[:limit]],
        stale_claims=[_claim(world, *found) for found in stale[:limit]],
        violations=_violations(world, violations)[:limit],
        contradictions=contradiction_views(world, limit),
        branches=[_branch(world, name, limit) for name in sorted(world.branches.by_name)[:limit]],
    )


def entity_view(world: World, entity: str) -> EntityView | None:
    """One entity, or None if it has no claims."""
    if entity not in world.entities:
        return None
    needs = world.graph.needs(entity)[:_CANDIDATES]
    return EntityView(
        entity=entity,
        **_scored(entity_coherence(world, entity)),
        claims=[_claim(world, entity, name, cell[0]) for name, cell in sorted(world.entities[entity].items())],
        edges=[EdgeView(**edge._asdict(), broken=world.graph.is_broken(edge)) for edge in needs],
        violations=_violations(world, violations_of(world, entity)),
        contradictions=[_contradiction(world, entity, name) for name in sorted(world.contradictions.get(entity, ()))],
    )


def contradiction_views(world: World, limit: int = 100) -> list[ContradictionView]:
    """Up to `limit` open contradictions."""
    found = ((entity, attribute) for entity, attributes in world.contradictions.items() for attribute in attributes)
    return [_contradiction(world, *key) for key in sorted(islice(found, limit))]


def doubt_views(world: World, limit: int) -> list[DoubtView]:
    """Up to `limit` actions in doubt. Those whose ending is unknown come first, since time will not settle them."""
    held = (holders for attributes in world.undos.holders.values() for holders in attributes.values())
    undos = set(islice(chain.from_iterable(chain(held, world.doubtful_edges.actions.values())), _HOLDS))
    ranked = sorted(undos, key=lambda undo: (undo.unknown_since is None, undo.step))
    return [_doubt(world, undo) for undo in ranked[:limit]]


def recent_decisions(world: World, limit: int = 50) -> list[bytes]:
    """The latest decisions, newest first."""
    return [decided.decision for decided in islice(world.history.latest(), limit)]


def _troubled_entities(world: World, violations: Iterable[tuple[Ledger, Group]]) -> set[str]:
    sources: list[Iterable[str]] = [
        (entity for ledger, group in violations for entity in ledger.members[group]),
        world.contradictions,
        world.graph.broken_dependents(),
        world.entities,
        reversed(world.entities),
    ]
    return {entity for source in sources for entity in islice(source, _CANDIDATES)}


def _scored(coherence: Coherence) -> dict[str, Any]:
    return {"coherence_score": coherence.score, "coherence": coherence.terms(), "band": coherence.band}


def _claim(world: World, entity: str, attribute: str, claim: StoredClaim) -> ClaimView:
    return ClaimView(
        entity=entity,
        attribute=attribute,
        value=claim.value,
        source=claim.source,
        trust=claim.trust,
        confidence=claim.confidence,
        freshness=claim.freshness(world.now),
        observed_at=datetime.fromtimestamp(claim.observed, UTC),
    )


def _doubt(world: World, undo: Undo) -> DoubtView:
    decided = world.history.action(undo.action)
    assert decided is not None, "an action in doubt outlives its id"
    until, since = (
        None if at is None else datetime.fromtimestamp(at, UTC) for at in (undo.held_until, undo.unknown_since)
    )
    return DoubtView(
        action=undo.action,
        name=decided.name,
        agent=decided.agent,
        entities=undo.entities(),
        leased_until=until,
        unknown_since=since,
    )


def _contradiction(world: World, entity: str, attribute: str) -> ContradictionView:
    return ContradictionView(
        entity=entity,
        attribute=attribute,
        since=datetime.fromtimestamp(world.contradictions[entity][attribute].since, UTC),
        claims=[_claim(world, entity, attribute, claim) for claim in world.cell(entity, attribute)],
    )


def _violations(world: World, violations: Iterable[tuple[Ledger, Group]]) -> list[ViolationView]:
    views = [
        ViolationView(
            rule=ledger.measure.constraint.id,
            severity=ledger.measure.constraint.severity,
            entities=world.occupants(ledger, group),
            message=describe_violation(world, ledger, group),
        )
        for ledger, group in violations
    ]
    return sorted(
        views, key=lambda view: (list(world.violations.counts).index(view.severity), view.rule, view.entities)
    )


def _branch(world: World, name: str, limit: int) -> BranchView:
    branch = world.branches.by_name[name]
    assumptions = ((entity, *item) for entity, claims in branch.assumptions.items() for item in claims.items())
    return BranchView(
        branch=name,
        parent=branch.parent,
        coherence_score=world_coherence(world, world.now, world.branches.assumed(world.branches.lineage(name))).score,
        assumptions=[_claim(world, *assumption) for assumption in islice(assumptions, limit)],
    )
