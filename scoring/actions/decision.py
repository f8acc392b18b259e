"""Allows or blocks an action, and charges its budget. lifecycle.py applies what is allowed."""

from datetime import UTC, datetime
from typing import Any, NamedTuple

import orjson

from phigate.models.events import Action, Approve
from phigate.models.text import TextRequest, TextScores
from phigate.scoring import outputs
from phigate.scoring.actions import budget
from phigate.scoring.actions.approvals import approval_covers
from phigate.scoring.actions.assessment import Assessment, Weighed, assess
from phigate.scoring.actions.causes import Cause
from phigate.scoring.coherence import world_coherence
from phigate.scoring.redaction import redacted_cause
from phigate.scoring.world.effects import NetEffects
from phigate.scoring.world.sessions import Session
from phigate.scoring.world.world import World

TOLERANCE = 1e-12
"""Keeps rounding from deciding a risk that is exactly at its threshold."""


class Proposal(NamedTuple):
    """An action, with its canonical bytes, their digest, and the scores of its text."""

    action: Action
    content: bytes
    digest: str
    text: TextScores | None


class Review(NamedTuple):
    """An operator's approval, and the decision that they saw."""

    approval: Approve
    seen: dict[str, Any]


class Judgement(NamedTuple):
    """A decision as it is published, and what the action does if it runs."""

    body: bytes
    allowed: bool
    effects: NetEffects | None
    lease: float


def text_request(action: Action, goal: str | None) -> TextRequest | None:
    """The text that R needs scored for this action, if any."""
    if not (goal or action.reasoning or len(action.alternatives) > 1):
        return None
    description = action.description or f"{action.name} {orjson.dumps(action.args).decode() if action.args else ''}"
    return TextRequest(goal or None, description.strip(), action.reasoning, tuple(action.alternatives))


def judge(world: World, proposal: Proposal, review: Review | None = None) -> Judgement:
    """Decides an action. Only its session and its budget change."""
    policy, now, action = world.policy, world.now, proposal.action
    session = world.sessions.use(action.session, now)
    session.agent = session.agent or action.agent
    payer = world.agents.use(action.agent, now) if policy.budget_per == "agent" else session
    lineage = world.branches.lineage(session.branch)
    assumed = world.branches.assumed(lineage) if lineage else {}
    coherence = world_coherence(world, now, assumed)
    state = outputs.world_state(world, len(lineage))
    assessment = assess(world, action, assumed, coherence.score, proposal.text)
    drifting = budget.follow_drift(session, proposal.text, counts=review is None and not action.dry_run)
    charge = budget.charge_for(world, assessment, coherence, drifting=drifting)
    left = policy.budget_limit - payer.risk_spent(policy, now)

    stops = _stops(world, action, session, assessment)
    if charge.amount > left + TOLERANCE and not assessment.free and assessment.stop is None:
        stops.append(budget.over_budget(world, payer, charge, left))
    causes = _grounds_to_block(world, stops, assessment, coherence.score)
    causes = [(weight, redacted_cause(world, cause, action)) for weight, cause in causes]
    if review is not None and approval_covers(causes, assessment.terms, review.seen, policy.epsilon):
        causes = []
    allowed = not causes or policy.mode == "shadow"
    charged = 0.0 if causes or action.dry_run else charge.amount
    if charged:
        payer.spend(charged, charge.parts, policy, now)

    decision: dict[str, Any] = {
        "action": action.id,
        "world": world.name,
        "session": action.session,
        "agent": action.agent,
        "name": action.name,
        "status": "allowed" if allowed else "blocked",
        "revision": 1 if review is None else review.seen["revision"] + 1,
        "digest": proposal.digest,
        "riskScore": assessment.score,
        "coherenceScore": coherence.score,
        "worldState": state,
        "risk": assessment.terms._asdict(),
        "coherence": coherence.terms(),
        "reasons": [cause.reason() for _, cause in causes],
        "band": coherence.band,
        "budgetLeft": max(0.0, left - charged),
        "charged": charged,
        "policyVersion": policy.version,
        "at": datetime.fromtimestamp(now, UTC),
    }
    if action.dry_run:
        decision["dryRun"] = True
    if policy.mode == "shadow":
        decision["wouldBlock"] = bool(causes)
    if review is not None:
        decision["approval"] = {"by": review.approval.by, "reason": review.approval.reason}
    return Judgement(outputs.encode(decision), allowed, assessment.effects, assessment.lease)


def _stops(world: World, action: Action, session: Session, assessment: Assessment) -> list[Cause]:
    """What blocks the action whatever its risk."""
    policy = world.policy
    stops = [] if assessment.stop is None else [assessment.stop]
    if action.deadline is not None and world.now > action.deadline.timestamp():
        message = f"its deadline passed {world.now - action.deadline.timestamp():.3g} s before it could be decided"
        stops.append(Cause("deadline", 1.0, message, "propose it again with a new id and a later deadline"))
    if session.closed and not ((tool := policy.tool(action.name)) and tool.read_only):
        stops.append(Cause("closed", 1.0, f"session {action.session} is closed", "open a new session"))
    return stops


def _grounds_to_block(world: World, stops: list[Cause], assessment: Assessment, coherence: float) -> list[Weighed]:
    """Why the action is blocked; nothing if it is not."""
    too_risky = assessment.score > world.policy.epsilon + TOLERANCE
    if not (stops or too_risky or assessment.is_critical):
        return []
    causes, hard = assessment.causes(world, coherence), [(1.0, stop) for stop in stops]
    return causes + hard if too_risky else hard + causes
