"""Decides a plan: each step in turn, on the state that the earlier ones would leave had they succeeded.

The steps go through the code that decides real actions, inside a savepoint that takes all of it back. A step has no
result and no text, so it observes nothing, is the origin of no value, and is not scored for drift.
"""

from typing import Any

from phigate.models import limits
from phigate.models.errors import EventError
from phigate.models.events import Action, Outcome, Plan
from phigate.models.messages import Output
from phigate.scoring import outputs
from phigate.scoring.actions.decision import Judgement, Proposal, judge
from phigate.scoring.actions.lifecycle import State
from phigate.scoring.rules import rulebook
from phigate.scoring.rules.fleet import FleetAccess, RehearsedCounts
from phigate.scoring.state.savepoint import savepoint
from phigate.scoring.world import effects, endings
from phigate.scoring.world.history import Decided
from phigate.scoring.world.world import World

_OF_A_STEP = ("name", "status", "riskScore", "reasons", "warnings", "ask", "wouldBlock")
_BEFORE_THE_PLAN = ("coherenceScore", "worldState", "coherence", "band")


def decide(world: World, fleet: FleetAccess, plan: Plan, digest: str, out: list[Output]) -> None:
    """Publishes and keeps the plan's decision, and changes nothing else. Raises SharesNeeded and EventError."""
    rehearsal, steps = FleetAccess(fleet.world, RehearsedCounts(fleet.counts)), []
    shared: dict[str, Any] = {
        "world": plan.world,
        "session": plan.session,
        "agent": plan.agent,
        "context": plan.context,
    }
    checks = 0
    with savepoint(world):
        for number, step in enumerate(plan.steps, 1):
            if checks > limits.PLAN_CHECKS:
                raise EventError(f"steps: the first {number - 1} need over {limits.PLAN_CHECKS} checks; split the plan")
            world.step += 1
            action = Action.model_construct(id=f"{plan.id}/{number}", **shared, **dict(step))
            judgement = judge(world, rehearsal, Proposal(action, b"", digest, None))
            steps.append(judgement.decision)
            if judgement.decision["reasons"]:
                break
            _succeed(world, rehearsal, action, judgement)
            checks += _checks_of(world, action, judgement)
    fleet.counts.confirm(reserved=False)
    decided = Decided(outputs.encode(_whole(plan, steps)), plan.agent, "", State.DRY_RUN, world.step)
    world.history.remember(plan.id, digest, world.now, decided)
    out.append(Output("decisions", world.name, decided.decision))


def _succeed(world: World, fleet: FleetAccess, action: Action, judgement: Judgement) -> None:
    if judgement.effects is not None and (undo := effects.apply(world, judgement.effects, action.id, 0.0)):
        endings.confirm(world, undo)
    if judgement.hearing is not None and (trail := judgement.hearing.note_allow(0.0)):
        success = Outcome.model_construct(world=world.name, id=action.id, action=action.id, ok=True)
        rulebook.note_outcome(world, trail, success, fleet.counts)


def _checks_of(world: World, action: Action, judgement: Judgement) -> int:
    """One for each rule that names the step's tool, and those of each entity that the step writes."""
    written = () if judgement.effects is None else judgement.effects.writes
    return len(world.policy.rule_index.concerns(action.name)) + sum(world.checks(entity) for entity in written)


def _whole(plan: Plan, steps: list[dict[str, Any]]) -> dict[str, Any]:
    """It has the risk and the reasons of the step that is blocked, or else of the riskiest."""
    first, last = steps[0], steps[-1]
    decision = dict(last if last["reasons"] else max(steps, key=lambda step: step["riskScore"]))
    del decision["name"]
    decision |= {key: first[key] for key in _BEFORE_THE_PLAN}
    decision |= {"action": plan.id, "budgetLeft": first["budgetLeft"] + first["charged"], "charged": 0.0}
    if warnings := {warning["rule"]: warning for step in steps for warning in step.get("warnings", ())}:
        decision["warnings"] = list(warnings.values())
    if plan.traceparent is not None:
        decision["traceparent"] = plan.traceparent
    return decision | {"dryRun": True, "steps": [{key: it[key] for key in _OF_A_STEP if key in it} for it in steps]}
