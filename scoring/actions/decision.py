"""Allows or blocks an action, and charges its budget. lifecycle.py applies what is allowed."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import orjson

from phigate.models.events import Action, Approve
from phigate.models.text import DriftModel, TextRequest, TextScores
from phigate.scoring import outputs
from phigate.scoring.actions import budget
from phigate.scoring.actions.approvals import approval_covers
from phigate.scoring.actions.assessment import Assessment, Weighed, assess
from phigate.scoring.actions.causes import Cause
from phigate.scoring.coherence import world_coherence
from phigate.scoring.redaction import redacted_causes
from phigate.scoring.rules import halts
from phigate.scoring.rules.fleet import FleetAccess
from phigate.scoring.rules.rulebook import Hearing, hear_call
from phigate.scoring.world.effects import NetEffects
from phigate.scoring.world.sessions import StoredSession
from phigate.scoring.world.world import World

TOLERANCE = 1e-12
"""Keeps rounding from deciding a risk that is exactly at its threshold."""


@dataclass(slots=True)
class Proposal:
    """An action, with its canonical bytes, their digest, and the scores of its text."""

    action: Action
    content: bytes
    digest: str
    text: TextScores | None


@dataclass(slots=True)
class Review:
    """An operator's approval, and the decision that they saw."""

    approval: Approve
    seen: dict[str, Any]


@dataclass(slots=True)
class Judgement:
    """A decision as it is published, and what the action does if it runs."""

    decision: dict[str, Any]
    allowed: bool
    effects: NetEffects | None
    lease: float
    hearing: Hearing | None


def text_request(action: Action, goal: str | None, model: DriftModel) -> TextRequest | None:
    """The text that R needs scored for this action, if any."""
    if not (goal or action.reasoning or len(action.alternatives) > 1):
        return None
    description = action.description or f"{action.name} {orjson.dumps(action.args).decode() if action.args else ''}"
    return TextRequest(goal or None, description.strip(), action.reasoning, tuple(action.alternatives), model)


def judge(world: World, fleet: FleetAccess, proposal: Proposal, review: Review | None = None) -> Judgement:
    """Decides an action. Only its session and its budget change. Raises SharesNeeded before anything that counts."""
    policy, now, action = world.policy, world.now, proposal.action
    session = world.sessions.use(action.session, now)
    session.agent = session.agent or action.agent
    payer = world.agents.use(action.agent, now) if policy.budget_per == "agent" else session
    lineage = world.branches.lineage(session.branch)
    assumed = world.branches.assumed(lineage) if lineage else {}
    coherence = world_coherence(world, now, assumed)
    state = outputs.world_state(world, len(lineage))
    assessment = assess(world, action, assumed, coherence.score, proposal.text)
    drift = budget.drift_with(session, proposal.text)
    charge = budget.charge_for(world, assessment, coherence, drifting=drift is not None and drift.is_sustained)
    left = policy.budget_limit - payer.risk_spent(policy, now)

    stops = _stops(world, action, session, assessment)
    if charge.amount > left + TOLERANCE and not assessment.free and assessment.stop is None:
        stops.append(budget.over_budget(world, payer, charge, left))
    halted = halts.causes(world, fleet.world, action)
    causes = _grounds_to_block(world, stops, assessment, coherence.score)
    hearing = hear_call(world, action, session, fleet.counts)
    only_asks = hearing is not None and hearing.only_asks and not (halted or causes)
    if broken := halted + hearing.blocks if hearing is not None else halted:
        causes = [(1.0, cause) for cause in broken] + causes
    if causes and policy.redaction:
        shown = redacted_causes(world, [cause for _, cause in causes], action)
        causes = [(weight, cause) for (weight, _), cause in zip(causes, shown, strict=True)]
    if review is not None and approval_covers(causes, assessment.terms, review.seen, policy.epsilon):
        causes = []
    # Shadow mode tries out a policy. A halt is no part of one, and whoever orders it means it.
    allowed = not causes or (policy.mode == "shadow" and not halted)
    # No total can change a block that is final, so a halt does not wait for another partition.
    is_final = not allowed and any(cause.is_final for _, cause in causes)
    if not is_final:
        fleet.counts.confirm(reserved=allowed and not action.dry_run)

    if drift is not None and review is None and not action.dry_run:
        session.unrelated_calls, session.shortfall = drift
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
        "risk": assessment.terms.named(),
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
    if only_asks and not allowed:
        decision["ask"] = True
    if hearing is not None and hearing.warnings:
        decision["warnings"] = [cause.reason() for cause in redacted_causes(world, hearing.warnings, action)]
    if action.wait_until is not None and not (allowed or action.dry_run or is_final):
        decision["waitUntil"] = action.wait_until
    if action.traceparent is not None:
        decision["traceparent"] = action.traceparent
    if review is not None:
        decision["approval"] = {"by": review.approval.by, "reason": review.approval.reason}
    return Judgement(decision, allowed, assessment.effects, assessment.lease, hearing)


def _stops(world: World, action: Action, session: StoredSession, assessment: Assessment) -> list[Cause]:
    """What blocks the action whatever its risk."""
    policy = world.policy
    stops = [] if assessment.stop is None else [assessment.stop]
    if action.deadline is not None and world.now > action.deadline.timestamp():
        late = round(world.now - action.deadline.timestamp(), 3)
        remedy = "propose it again with a new id and a later deadline; if that fails too, check the sender's clock"
        stops.append(Cause("deadline", 1.0, f"its deadline passed {late:.15g} s before it could be decided", remedy))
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
