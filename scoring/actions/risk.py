"""R(a): the risk of one action, as six terms."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import exp

from phigate.models.policy.model import RiskWeights
from phigate.models.text import TextScores
from phigate.scoring.actions.beliefs import Belief
from phigate.scoring.actions.causes import Cause

PROPAGATION_HOPS = 3
PROPAGATION_MOST = 64


@dataclass(slots=True)
class Risk:
    """The terms of R."""

    constraint: float = 0.0
    dependency: float = 0.0
    contradiction: float = 0.0
    exposure: float = 0.0
    provenance: float = 0.0
    propagation: float = 0.0

    def named(self) -> dict[str, float]:
        """The terms as a decision carries them."""
        return {
            "constraint": self.constraint,
            "dependency": self.dependency,
            "contradiction": self.contradiction,
            "exposure": self.exposure,
            "provenance": self.provenance,
            "propagation": self.propagation,
        }

    def score(self, weights: RiskWeights) -> float:
        """R = min(1, Σ μ·r)."""
        return min(
            1.0,
            weights.constraint * self.constraint
            + weights.dependency * self.dependency
            + weights.contradiction * self.contradiction
            + weights.exposure * self.exposure
            + weights.provenance * self.provenance
            + weights.propagation * self.propagation,
        )


def any_of(causes: Iterable[Cause]) -> float:
    """r_c and r_u: 1 − Π (1 − x) over their causes."""
    none = 1.0
    for cause in causes:
        none *= 1 - cause.size
    return 1 - none


def dependency_breakage(broken: Sequence[Cause]) -> float:
    """r_d: the largest weight among the edges that the action breaks."""
    return max(cause.size for cause in broken) if broken else 0.0


def exposure(beliefs: Sequence[Belief], text_doubts: Sequence[Cause], coherence: float) -> float:
    """r_e: the greatest doubt about the action's grounds, compounded by the incoherence of its world."""
    doubt = max([0.0] + [belief.doubt for belief in beliefs] + [cause.size for cause in text_doubts])
    return 1 - (1 - doubt) * coherence


def provenance_fragility(beliefs: Sequence[Belief]) -> float:
    """r_p: how little the weakest source behind the action is trusted."""
    return 1 - min([1.0] + [belief.claim.trust for belief in beliefs if belief.claim is not None])


def propagation(dependents: int) -> float:
    """r_g: how far a mistake would spread."""
    return 1 - exp(-dependents / 10)


def text_doubts(text: TextScores) -> Iterator[Cause]:
    """Text can raise the risk and never lowers it: a cosine sees the topic, not whether the action is right."""
    if text.reasoning is not None:
        message = f"its reasoning scores {text.reasoning:.2f}, and sound reasoning 0.70 or more"
        yield Cause("reasoning", _clip((0.7 - text.reasoning) / 0.4), message, "reason it through again from the goal")
    if text.flaw is not None:
        message = f"its reasoning has a critical flaw: {text.flaw}"
        yield Cause("reasoning", text.flaw_confidence, message, "check the facts that the action rests on")
    if text.convergence is not None:
        message = f"its alternatives converge at {text.convergence:.2f}, and answers that agree at 0.60 or more"
        yield Cause("convergence", _clip((0.6 - text.convergence) / 0.3), message, "settle what they disagree on")
    if text.goal_cosine is not None:
        message = f"it has little to do with the session's goal (cosine {text.goal_cosine:.2f})"
        remedy = "return to the goal, or give the session its new goal"
        yield Cause("drift", 0.6 * _clip((0.25 - text.goal_cosine) / 0.2), message, remedy)


def _clip(fraction: float) -> float:
    return min(1.0, max(0.0, fraction))
