"""Allows or blocks an action, and applies what is allowed in the same step."""

from datetime import UTC, datetime
from typing import Any, NamedTuple

import orjson

from phigate.models.events import Action, Approve
from phigate.models.text import TextRequest, TextScores
from phigate.scoring import outputs
from phigate.scoring.actions.approvals import approval_covers
from phigate.scoring.actions.assessment import Assessment, Weighed, assess
from phigate.scoring.actions.causes import Cause
from phigate.scoring.coherence import world_coherence
from phigate.scoring.world import effects
from phigate.scoring.world.history import Decided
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


def text_request(action: Action, goal: str | None) -> TextRequest | None:
    """The text that R needs scored for this action, if any."""
    if not (goal or action.reasoning or len(action.alternatives) > 1):
        return None
    description = action.description or f"{action.name} {orjson.dumps(action.args).decode() if action.args else ''}"
    return TextRequest(goal or None, description.strip(), action.reasoning, tuple(action.alternatives))


def decide(world: World, proposal: Proposal, review: Review | None = None) -> bytes:
    """Decides an action, records the decision, and returns it as it is published."""
    policy, now, action = world.policy, world.now, proposal.action
    session = world.sessions.use(action.session, now)
    session.agent = session.agent or action.agent
    purse = world.agents.use(action.agent, now) if policy.budget_per == "agent" else session
    lineage = world.branches.lineage(session.branch)
    assumed = world.branches.assumed(lineage) if lineage else {}
    coherence = world_coherence(world, now, assumed)
    state = outputs.world_state(world, len(lineage))
    assessment = assess(world, action, assumed, coherence.score, proposal.text)
    left = policy.budget_limit - purse.risk_spent(policy, now)

    causes = _grounds_to_block(world, action, session, assessment, left, coherence.score)
    if review is not None and approval_covers(causes, assessment.terms, review.seen, policy.epsilon):
        causes = []
    allowed = not causes or policy.mode == "shadow"
    acts = allowed and not action.dry_run
    if acts and assessment.plan is not None:
        effects.apply(world, assessment.plan, action.id, assessment.lease)
    if acts and not causes and not assessment.free:
        purse.spend(assessment.score, policy, now)
        left = policy.budget_limit - purse.spent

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
        "budgetLeft": max(0.0, left),
        "policyVersion": policy.version,
        "at": datetime.fromtimestamp(now, UTC),
    }
    if action.dry_run:
        decision["dryRun"] = True
    if policy.mode == "shadow":
        decision["wouldBlock"] = bool(causes)
    if review is not None:
        decision["approval"] = {"by": review.approval.by, "reason": review.approval.reason}
    body = outputs.encode(decision)
    _record(world, proposal, Decided(body, action.agent, allowed, world.step), assessment.lease if acts else 0.0)
    return body


def _grounds_to_block(
    world: World, action: Action, session: Session, assessment: Assessment, left: float, coherence: float
) -> list[Weighed]:
    """Why the action is blocked; nothing if it is not."""
    policy = world.policy
    stops = [] if assessment.stop is None else [assessment.stop]
    if action.deadline is not None and world.now > action.deadline.timestamp():
        message = f"its deadline passed {world.now - action.deadline.timestamp():.3g} s before it could be decided"
        stops.append(Cause("deadline", 1.0, message, "propose it again with a new id and a later deadline"))
    if session.closed and not ((tool := policy.tool(action.name)) and tool.read_only):
        stops.append(Cause("closed", 1.0, f"session {action.session} is closed", "open a new session"))
    if assessment.score > left + TOLERANCE and not assessment.free and assessment.stop is None:
        message = f"its risk of {assessment.score:.2f} is more than the {max(0.0, left):.2f} left"
        message += f" in the {policy.budget_per}'s budget"
        remedy = "wait for the budget to refill" if policy.budget_refill_per_hour else "ask an operator to approve it"
        stops.append(Cause("budget", 1.0, message, remedy))
    too_risky = assessment.score > policy.epsilon + TOLERANCE
    if not (stops or too_risky or any(cause.severity == "critical" for cause in assessment.failures)):
        return []
    causes, hard = assessment.causes(world, coherence), [(1.0, stop) for stop in stops]
    return causes + hard if too_risky else hard + causes


def _record(world: World, proposal: Proposal, decided: Decided, lease: float) -> None:
    action = proposal.action
    tool = world.policy.tool(action.name)
    if not action.dry_run and (not decided.allowed or (tool is not None and tool.observes)):
        decided.content, decided.text = bytes(memoryview(proposal.content)), proposal.text
        decided.deadline = action.deadline.timestamp() if action.deadline is not None else None
    world.history.record(action.id, proposal.digest, decided, world.now + lease)
