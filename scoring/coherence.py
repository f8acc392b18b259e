"""Φ: how far a world, a branch or an entity hangs together. Each V is in [0, 1], and 1 with nothing to measure."""

from dataclasses import dataclass
from math import fsum

from phigate.models.fields import kind_of
from phigate.models.messages import Band
from phigate.models.policy.model import CoherenceWeights
from phigate.models.policy.settings import SEVERITY
from phigate.scoring.world.branches import Assumptions
from phigate.scoring.world.freshness import DORMANT
from phigate.scoring.world.measures import Group
from phigate.scoring.world.values import same
from phigate.scoring.world.violations import Ledger, satisfaction
from phigate.scoring.world.world import World

HEALTHY_ABOVE = 0.8
MONITOR_FROM = 0.6


@dataclass(slots=True)
class Coherence:
    """Φ, its band, and its terms."""

    score: float
    band: Band
    constraints: float
    freshness: float
    dependencies: float
    certainty: float
    branch: float

    def terms(self) -> dict[str, float]:
        """The five terms, as messages carry them."""
        return {
            "constraints": self.constraints,
            "freshness": self.freshness,
            "dependencies": self.dependencies,
            "certainty": self.certainty,
            "branch": self.branch,
        }


def weigh(
    weights: CoherenceWeights, violations: dict[str, int], v_c: float, v_k: float, v_d: float, v_u: float, v_b: float
) -> Coherence:
    """Φ = Σ λ·V / Σ λ. The band is at best `monitor` with a high violation, and `pause` with a critical one."""
    score = (
        weights.constraints * v_c
        + weights.freshness * v_k
        + weights.dependencies * v_d
        + weights.certainty * v_u
        + weights.branch * v_b
    ) / weights.total
    band: Band = "healthy"
    if score < MONITOR_FROM or violations["critical"]:
        band = "pause"
    elif score <= HEALTHY_ABOVE or violations["high"]:
        band = "monitor"
    return Coherence(score, band, v_c, v_k, v_d, v_u, v_b)


def world_coherence(world: World, now: float, assumed: Assumptions | None = None) -> Coherence:
    """The Φ of the trunk, or of a branch with these assumptions."""
    return weigh(
        world.policy.coherence_weights,
        world.violations.counts,
        world.violations.satisfaction,
        world.freshness.value(now),
        dependency_integrity(world.graph.broken, len(world.graph.edges)),
        certainty(world.contested_centrality, world.centrality),
        branch_agreement(world, assumed) if assumed else 1.0,
    )


def dependency_integrity(broken: int, edges: int) -> float:
    """V_d: the share of edges that are not broken."""
    return 1 - broken / edges if edges else 1.0


def certainty(contested_centrality: int, centrality: int) -> float:
    """V_u: contradictions count for more at entities with more edges."""
    return 1 - min(1.0, contested_centrality / centrality) if contested_centrality else 1.0


def branch_agreement(world: World, assumed: Assumptions) -> float:
    """V_b: the share of the attributes visible on a branch that have the trunk's value."""
    differing = only_assumed = 0
    for entity, claims in assumed.items():
        for attribute, claim in claims.items():
            trunk = world.cell(entity, attribute)
            only_assumed += not trunk
            differing += not trunk or not same(trunk[0].value, claim.value)
    return 1 - differing / (world.attribute_count + only_assumed)


def violations_of(world: World, entity: str) -> list[tuple[Ledger, Group]]:
    """The violations that an entity has a part in."""
    ledgers = map(world.violations.ledger, world.measures.affected(kind_of(entity)))
    portions = ((ledger, ledger.portions.get(entity)) for ledger in ledgers)
    return [
        (ledger, portion.group)
        for ledger, portion in portions
        if portion is not None and portion.group in ledger.violated
    ]


def entity_coherence(world: World, entity: str) -> Coherence:
    """The same Φ over one entity's claims, its violations, and the edges on which it is the dependent."""
    counts = dict.fromkeys(SEVERITY, 0)
    for ledger, _ in violations_of(world, entity):
        counts[ledger.measure.constraint.severity] += 1
    claims = [cell[0] for cell in world.entities[entity].values() if cell[0].age_group != DORMANT]
    importance = fsum(claim.importance for claim in claims)
    fresh = fsum(claim.importance * claim.freshness(world.now) for claim in claims)
    needs = world.graph.needs(entity)
    return weigh(
        world.policy.coherence_weights,
        counts,
        satisfaction(counts),
        fresh / importance if importance else float(bool(claims)),
        dependency_integrity(sum(map(world.graph.is_broken, needs)), len(needs)),
        certainty(len(world.contradictions.get(entity, ())), 1),
        1.0,
    )
