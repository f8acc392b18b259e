"""A world as an operator or an agent reads it."""

from datetime import datetime
from typing import Any

from phigate.models.effects import RelationName
from phigate.models.messages import Band, CoherenceTerms, Message, WorldState
from phigate.models.policy.settings import SeverityName


class ClaimView(Message):
    """One source's claim about an attribute."""

    entity: str
    attribute: str
    value: Any
    source: str
    trust: float
    confidence: float
    freshness: float
    observed_at: datetime


class ContradictionView(Message):
    """Claims that disagree, the working one first."""

    entity: str
    attribute: str
    since: datetime
    claims: list[ClaimView]


class ViolationView(Message):
    """A constraint that an entity or a group breaks."""

    rule: str
    severity: SeverityName
    entities: list[str]
    message: str


class EdgeView(Message):
    """An edge, named by its ends' roles."""

    dependent: str
    relation: RelationName
    upstream: str
    broken: bool


class BranchView(Message):
    """A branch and its assumptions."""

    branch: str
    parent: str
    coherence_score: float
    assumptions: list[ClaimView]


class EntityScore(Message):
    """An entity's Φ."""

    entity: str
    coherence_score: float
    coherence: CoherenceTerms
    band: Band


class EntityView(EntityScore):
    """An entity's Φ with its working claims, and the edges on which it is the dependent."""

    claims: list[ClaimView]
    edges: list[EdgeView]
    violations: list[ViolationView]
    contradictions: list[ContradictionView]


class DoubtView(Message):
    """An action whose effects may or may not have happened. Either its lease runs, or its ending is unknown."""

    action: str
    name: str
    agent: str
    entities: list[str]
    leased_until: datetime | None
    unknown_since: datetime | None


class HaltView(Message):
    """A halt in force. Its `world` is `*` if it covers the fleet."""

    world: str
    agent: str | None = None
    session: str | None = None
    by: str
    reason: str | None = None
    since: datetime


class WorldView(Message):
    """A world's Φ at its last event, with what lowers it. Each list is cut to a limit; `world_state` has the counts."""

    world: str
    coherence_score: float
    coherence: CoherenceTerms
    world_state: WorldState
    band: Band
    policy_version: str
    at: datetime
    least_coherent: list[EntityScore]
    stale_claims: list[ClaimView]
    violations: list[ViolationView]
    contradictions: list[ContradictionView]
    branches: list[BranchView]
