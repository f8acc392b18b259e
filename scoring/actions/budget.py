"""What a budget pays for: the part of R that a careful agent could have avoided.

Claims age, sources are not perfect, and one call in five of honest work reads as off its goal. Charging for those
would use up any budget in a long enough session.
"""

from dataclasses import dataclass
from typing import NamedTuple

from phigate.models.text import TextScores
from phigate.scoring.actions.assessment import Assessment
from phigate.scoring.actions.causes import Cause
from phigate.scoring.coherence import Coherence
from phigate.scoring.world.freshness import is_stale
from phigate.scoring.world.sessions import StoredSession
from phigate.scoring.world.world import World

RELATED_FROM = 0.15
"""The cosine with the goal from which a call counts as related to it."""
LONG_RUN = 12
SHORT_RUN, SHORT_RUN_SHORTFALL = 5, 0.6
"""A run of unrelated calls is sustained drift if it is long, or sooner if its cosines fall this far short in all."""

_SPENT_ON = {
    "constraint": "broken constraints and rules",
    "dependency": "broken dependencies",
    "contradiction": "open contradictions",
    "stale": "stale or uncertain claims",
    "missing": "missing claims",
    "invalidated": "invalidated claims",
    "reasoning": "unsound reasoning",
    "convergence": "alternatives that disagree",
    "drift": "drift from the goal",
    "incoherent": "an incoherent world",
    "untrusted": "untrusted sources",
    "reach": "writes that many entities depend on",
}
_INSTEAD = {
    "drift": "return to the goal",
    "untrusted": "verify what it relies on with a more trusted source",
    **dict.fromkeys(("stale", "missing", "invalidated"), "read again what it relies on"),
}


@dataclass(slots=True)
class Charge:
    """What an action costs, and the part that each kind of cause has in that, by its reason code."""

    amount: float
    parts: dict[str, float]


FREE = Charge(0.0, {})


class Drift(NamedTuple):
    """A session's run of calls that are unrelated to its goal, and how far their cosines fall short in all."""

    calls: int
    shortfall: float

    @property
    def is_sustained(self) -> bool:
        return self.calls >= LONG_RUN or (self.calls >= SHORT_RUN and self.shortfall >= SHORT_RUN_SHORTFALL)


def drift_with(session: StoredSession, text: TextScores | None) -> Drift | None:
    """The session's run once this call has extended or ended it. None if the call was not compared with a goal."""
    if text is None or text.goal_cosine is None:
        return None
    if text.goal_cosine >= RELATED_FROM:
        return Drift(0, 0.0)
    return Drift(session.unrelated_calls + 1, session.shortfall + RELATED_FROM - text.goal_cosine)


def charge_for(world: World, assessment: Assessment, coherence: Coherence, *, drifting: bool) -> Charge:
    """R again, with what is free left out of r_e and r_p."""
    policy, terms, mu = world.policy, assessment.terms, world.policy.risk_weights
    if assessment.free or not assessment.score or policy.budget == "off":
        return FREE
    everything = policy.budget_counts == "all"
    doubts = [
        (cause.size, cause.code) for cause in assessment.text_doubts if everything or drifting or cause.code != "drift"
    ]
    doubts += [(belief.doubt if everything else belief.avoidable_doubt, belief.code) for belief in assessment.beliefs]
    doubt, doubt_code = max(doubts, default=(0.0, "stale"))
    phi = coherence.score if everything else _without_ageing(world, assessment, coherence)
    trusted = not everything and terms.provenance <= 1 - policy.default_trust
    parts = {
        "constraint": mu.constraint * terms.constraint,
        "dependency": mu.dependency * terms.dependency,
        "contradiction": mu.contradiction * terms.contradiction,
        doubt_code: mu.exposure * doubt,
        "incoherent": mu.exposure * (1 - doubt) * (1 - phi),
        "untrusted": 0.0 if trusted else mu.provenance * terms.provenance,
        "reach": mu.propagation * terms.propagation,
    }
    if not (total := sum(parts.values())):
        return FREE
    amount = assessment.score if everything else min(assessment.score, total)
    return Charge(amount, {code: part * amount / total for code, part in parts.items() if part})


def _without_ageing(world: World, assessment: Assessment, coherence: Coherence) -> float:
    """Φ, if no claim had aged but the stale ones that the action relies on."""
    relied_on = {id(belief.claim): belief.claim for belief in assessment.beliefs if belief.claim is not None}
    stale = [claim for claim in relied_on.values() if is_stale(claim, world.now)]
    weights = world.policy.coherence_weights
    lost = (
        weights.constraints * (1 - coherence.constraints)
        + weights.freshness * (min(1 - coherence.freshness, world.freshness.lost_to(stale, world.now)) if stale else 0)
        + weights.dependencies * (1 - coherence.dependencies)
        + weights.certainty * (1 - coherence.certainty)
        + weights.branch * (1 - coherence.branch)
    )
    return 1 - lost / weights.total


def over_budget(world: World, payer: StoredSession, charge: Charge, left: float) -> Cause:
    """The block of an action that costs more than is left. It names what the budget went on."""
    policy = world.policy
    message = f"its charge of {charge.amount:.2f} is more than the {max(0.0, left):.2f} left"
    message += f" in the {policy.budget_per}'s budget"
    spent, in_all = payer.risk_spent(policy, world.now), payer.spent
    largest = sorted(payer.spent_on.items(), key=lambda part: (-part[1], part[0]))[:3] if spent else []
    if went_on := [f"{_SPENT_ON[code]} ({part * spent / in_all:.2f})" for code, part in largest]:
        message += f", which went on {', '.join(went_on)}"
    remedy = "wait for the budget to refill" if policy.budget_refill_per_hour else "ask an operator to approve it"
    instead = _INSTEAD.get(max(charge.parts, key=charge.parts.__getitem__, default=""))
    return Cause("budget", 1.0, message, f"{instead}, or {remedy}" if instead else remedy)
