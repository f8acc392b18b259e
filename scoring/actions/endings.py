"""What can follow a decision: the action's outcome, or an operator's approval."""

from datetime import UTC, datetime

import orjson

from phigate.models.errors import EventError
from phigate.models.events import Action, Approve, Outcome
from phigate.models.limits import LEASE_SECONDS
from phigate.models.messages import Output
from phigate.models.wire import encode_event
from phigate.scoring import outputs
from phigate.scoring.actions.decision import Proposal, Review, decide
from phigate.scoring.actions.tools import account_of, observations_of
from phigate.scoring.world import effects, leases, observations
from phigate.scoring.world.history import Decided
from phigate.scoring.world.world import World


def report_outcome(world: World, event: Outcome, out: list[Output]) -> None:
    """Confirms or undoes an action's effects, and enters what its tool's result says."""
    decided = _decided(world, event.action)
    if event.sender not in (None, decided.agent):
        raise EventError(f"action: {event.action} is another agent's")
    if decided.ok is not None:
        if decided.ok != event.ok:
            raise EventError(f"action: {event.action} has already {'succeeded' if decided.ok else 'failed'}")
        return
    content, decided.content, decided.text, decided.deadline = decided.content, None, None, None
    decided.ok = event.ok
    outcome = orjson.dumps({"ok": event.ok} if event.result is None else {"ok": event.ok, "result": event.result})
    decided.decision = b'%b,"outcome":%b}' % (decided.decision[:-1], outcome)
    world.history.amend(event.action)

    if (undo := world.undos.by_step.get(decided.step)) is not None:
        if event.ok:
            leases.succeed(world, undo)
        elif leases.fail(world, undo):
            # The action that overwrote this one may be kept for the longest lease, and then a window.
            world.history.amend(event.action, keep_from=world.now + LEASE_SECONDS)
    if event.ok and content is not None:
        action = _stored_action(content)
        if not decided.allowed:
            message = f"action {event.action} was blocked, but is reported to have run"
            out.append(outputs.alert(world, "bypass", "critical", message, action=event.action))
            _catch_up(world, action)
        _observe_result(world, action, event, out)


def approve(world: World, event: Approve, out: list[Output]) -> None:
    """Decides a blocked action again, as its next revision."""
    decided = _decided(world, event.action)
    if decided.allowed:
        raise EventError(f"action: {event.action} is not blocked")
    if decided.content is None:
        raise EventError(f"action: {event.action} {'was a dry run' if decided.ok is None else 'has already ended'}")
    action = _stored_action(decided.content)
    if decided.deadline is not None:
        action = action.model_copy(update={"deadline": datetime.fromtimestamp(decided.deadline, UTC)})
    proposal = Proposal(action, decided.content, world.history.seen[action.id][2], decided.text)
    out.append(Output("decisions", world.name, decide(world, proposal, Review(event, orjson.loads(decided.decision)))))


def _decided(world: World, action_id: str) -> Decided:
    if action_id not in world.history.actions:
        raise EventError(f"action: {world.name} has no action {action_id}, or it is past the window for ids")
    return world.history.actions[action_id]


def _stored_action(content: bytes) -> Action:
    return Action.model_validate(orjson.loads(content))


def _catch_up(world: World, action: Action) -> None:
    """A listed tool ran although it was blocked, so what the policy says that it does has happened."""
    if (tool := world.policy.tool(action.name)) is None:
        return
    try:
        plan = effects.Plan(world, account_of(world, action, tool, {}).effects)
    except EventError:
        return
    effects.apply(world, plan, action.id, lease=0.0)
    if world.step in world.undos.by_step:
        leases.succeed(world, world.undos.by_step[world.step])


def _observe_result(world: World, action: Action, event: Outcome, out: list[Output]) -> None:
    """A result is an observation, so it counts even if the call was blocked. One that makes no sense is reported."""
    if (tool := world.policy.tool(action.name)) is None:
        return
    try:
        claims = observations_of(world, action, tool, event)
        for claim in claims:
            observations.claim(world, claim)
    except EventError as error:
        reason = f"result: the outcome is recorded, but {action.name} cannot observe its result: {error}"
        out.append(outputs.reject(encode_event(event), reason, world.name, event.id, world.now))
        return
    for claim in claims:
        world.graph.verify(claim.entity, world.step)
