"""An action's life: its states, and every transition between them.

Theory of operation
-------------------
The gate never runs a tool. It decides an action before the tool runs, and hears afterwards, if at all, how the run
ended. An action's state is what the gate knows about that run.

An allow applies the action's effects at once, so that the next action is decided with them in place, and keeps an
*undo*: what the effects replaced. What happens to the undo depends on the state:

    STANDING    Allowed, with no lease. The effects count as facts, though a failure can still undo them.
    LEASED      Allowed, and its agent has promised an outcome. It holds what it wrote: claims there are set aside,
                and other actions may not write there.
    UNKNOWN     The lease ran out, or the outcome was unknown. Others may write again, and a new claim is believed.
    SUCCEEDED   The effects are final, and the undo is dropped.
    FAILED      Nothing changed, so the effects are undone.

An action that is LEASED or UNKNOWN is *in doubt*. What may have happened counts against other actions, and what may not
have happened never counts for them, so they must pass both with and without its effects (world/doubt.py).

A blocked action has no effects, and a dry run never has any:

    BLOCKED     A person may still approve it, which decides it again as its next revision.
    DENIED      A person has blocked it for good, as its next revision.
    WITHDRAWN   Its agent gave it up, so no approval can start it.
    DRY_RUN     It only asked.

Success is the one outcome that cannot be taken back, and it is believed even when it should not have come. A tool that
timed out may finish after its agent reported a failure, and an agent may ignore a block. The world has changed either
way, so the effects apply and an alert is raised.

`_OUTCOMES` is the table of transitions. A pair that it lacks is refused, with the state in the message. Time causes
one more transition, `lease_ran_out`, and `decide` starts the life or, for an approval, starts it again.
The rules across calls hear of each allow and of each outcome that the table accepts (rules/rulebook.py).
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, NamedTuple

import orjson

from phigate.models.errors import EventError
from phigate.models.events import Action, Approve, Deny, Outcome, Plan, Verdict
from phigate.models.limits import LEASE_SECONDS
from phigate.models.messages import Output
from phigate.scoring import outputs
from phigate.scoring.actions import people, results
from phigate.scoring.actions.accounts import effects_of
from phigate.scoring.actions.decision import Proposal, Review, judge
from phigate.scoring.rules import rulebook
from phigate.scoring.rules.fleet import FleetAccess
from phigate.scoring.world import effects, endings
from phigate.scoring.world.history import IDS, Decided, Seen
from phigate.scoring.world.undo import Undo
from phigate.scoring.world.world import World


class State(StrEnum):
    """What the gate knows about an action's run. The values are stored."""

    DRY_RUN = "dry run"
    BLOCKED = "blocked"
    DENIED = "denied"
    WITHDRAWN = "withdrawn"
    STANDING = "standing"
    LEASED = "leased"
    UNKNOWN = "unknown"
    SUCCEEDED = "succeeded"
    FAILED = "failed"


@dataclass(slots=True)
class Run:
    """The action that a transition works on. `outcome` is None when its lease has run out."""

    world: World
    id: str
    seen: Seen
    decided: Decided
    outcome: Outcome | None
    out: list[Output]

    @property
    def undo(self) -> Undo | None:
        return self.world.undos.get(self.decided.step)

    @property
    def action(self) -> Action | None:
        """The action itself, if anything could need it after its decision."""
        content = self.decided.content
        return None if content is None else Action.model_validate(orjson.loads(content))


def _confirm(run: Run) -> None:
    if (undo := run.undo) is not None:
        endings.confirm(run.world, undo)


def _undo(run: Run) -> None:
    if (undo := run.undo) is not None and endings.undo_effects(run.world, undo):
        # The action that overwrote this one may be kept for the longest lease, and then a window.
        run.world.history.amend(run.id, keep_from=run.world.now + LEASE_SECONDS)


def _doubt(run: Run) -> None:
    if (undo := run.undo) is not None:
        endings.doubt(run.world, undo)


def _apply_now(run: Run) -> None:
    """The effects are worked out anew, since a tool's account may build on values that have changed."""
    world, action = run.world, run.action
    if (undo := run.undo) is not None:
        endings.forget(world, undo)
    if action is None:
        return
    try:
        changes = effects.NetEffects(world, effects_of(world, action))
    except EventError as error:
        results.report(run.world, run.outcome, f"the effects of {action.name} cannot apply: {error}", run.out)
        return
    if (applied := effects.apply(world, changes, run.id, lease=0.0)) is not None:
        endings.confirm(world, applied)


def _catch_up(run: Run) -> None:
    """Only the policy's account of a tool is believed. Effects that an agent stated, and was refused, are not."""
    if run.world.policy.tool(run.decided.name) is not None:
        _apply_now(run)


def _read_result(run: Run) -> None:
    if (tool := run.world.policy.tool(run.decided.name)) and tool.observes and (action := run.action):
        results.read(run.world, action, tool, run.outcome, run.out)


def _alert(kind: str, severity: str, text: str) -> Callable[[Run], None]:
    def raise_alert(run: Run) -> None:
        entities = [] if (undo := run.undo) is None else undo.entities()
        run.out.append(outputs.alert(run.world, kind, severity, text.format(run.id), action=run.id, entities=entities))

    return raise_alert


_alert_bypass = _alert("bypass", "critical", "action {} was blocked, but is reported to have run")
_alert_late = _alert("late", "high", "action {} was reported as failed, and now as done; its effects apply again")
_alert_lease = _alert("lease", "high", "the lease of action {} ran out with no outcome, so its effects are in doubt")


class Transition(NamedTuple):
    """The next state, and the work of getting there, in order."""

    to: State
    work: tuple[Callable[[Run], None], ...] = ()


_SUCCEED = Transition(State.SUCCEEDED, (_confirm, _read_result))
_FAIL = Transition(State.FAILED, (_undo,))
_LOSE_TRACK = Transition(State.UNKNOWN, (_doubt, _read_result))
_BYPASS = Transition(State.SUCCEEDED, (_alert_bypass, _catch_up, _read_result))
_LEASE_RAN_OUT = Transition(State.UNKNOWN, (_doubt, _read_result, _alert_lease))

_OUTCOMES: dict[State, dict[bool | None, Transition]] = {
    State.STANDING: {True: _SUCCEED, False: _FAIL, None: _LOSE_TRACK},
    State.LEASED: {True: _SUCCEED, False: _FAIL, None: _LOSE_TRACK},
    State.UNKNOWN: {True: _SUCCEED, False: _FAIL, None: Transition(State.UNKNOWN)},
    State.SUCCEEDED: {},
    State.FAILED: {True: Transition(State.SUCCEEDED, (_alert_late, _apply_now, _read_result))},
    State.BLOCKED: {True: _BYPASS, False: Transition(State.WITHDRAWN), None: Transition(State.WITHDRAWN)},
    State.DENIED: {True: _BYPASS, False: Transition(State.DENIED), None: Transition(State.DENIED)},
    State.WITHDRAWN: {True: _BYPASS, False: Transition(State.WITHDRAWN), None: Transition(State.WITHDRAWN)},
    State.DRY_RUN: dict.fromkeys((True, False, None), Transition(State.DRY_RUN)),
}
_ALREADY = {State.SUCCEEDED: True, State.FAILED: False}
"""The outcome that changes nothing in a state, because it led there."""
_NOT_OPEN = {State.DRY_RUN: "was a dry run", State.DENIED: "was denied", State.WITHDRAWN: "has already ended"}
"""Why a person can neither approve nor deny an action that was not allowed."""


def decide(
    world: World, fleet: FleetAccess, proposal: Proposal, out: list[Output], review: Review | None = None
) -> None:
    """Decides an action, and applies what is allowed in the same step."""
    action = proposal.action
    judgement = judge(world, fleet, proposal, review)
    state, lease = State.DRY_RUN if action.dry_run else State.STANDING if judgement.allowed else State.BLOCKED, 0.0
    tool = world.policy.tool(action.name)
    if state is State.STANDING and judgement.effects is not None:
        lease = judgement.lease
        observes = tool is not None and bool(tool.observes)
        if effects.apply(world, judgement.effects, action.id, lease, observes=observes) is not None and lease:
            state = State.LEASED
    if tool is not None and tool.read_only:
        lease = 0.0  # a read's window starts at its decision, the time at which its result counts as observed
    decided = Decided(outputs.encode(judgement.decision), action.agent, action.name, state, world.step)
    if judgement.hearing is not None and judgement.allowed and not action.dry_run:
        decided.marks = judgement.hearing.note_allow(lease)
    if state is State.BLOCKED:
        decided.text = proposal.text
        decided.deadline = action.deadline.timestamp() if action.deadline is not None else None
    if state is State.BLOCKED or (state is not State.DRY_RUN and _has_consequences(world, action)):
        decided.content = proposal.content
    world.history.remember(action.id, proposal.digest, world.now + lease, decided)
    out.append(Output("decisions", world.name, decided.decision))
    if state is State.BLOCKED and "ask" in judgement.decision:
        out.append(people.ask_alert(world, judgement.decision))


def repeat(world: World, event: Action | Plan, out: list[Output]) -> None:
    """Answers a copy with the latest decision. An action's agent may have begun to wait for a person since."""
    decided = _run(world, event.id, None, out).decided
    if event.type == "action" and event.wait_until is not None and decided.state == State.BLOCKED:
        decided.decision = people.awaited(decided.decision, event.wait_until)
        world.history.amend(event.id)
    out.append(Output("decisions", world.name, decided.decision))


def approve(world: World, fleet: FleetAccess, event: Approve, out: list[Output]) -> None:
    """Decides a blocked action again, as its next revision."""
    run, seen = _reviewed(world, event, out)
    decided, action = run.decided, run.action
    assert action is not None
    deadline = None if decided.deadline is None else datetime.fromtimestamp(decided.deadline, UTC)
    delivery = {"deadline": deadline, "wait_until": people.wait_until(seen), "traceparent": seen.get("traceparent")}
    action = action.model_copy(update=delivery)
    proposal = Proposal(action, decided.content or b"", run.seen.digest, decided.text)
    decide(world, fleet, proposal, out, Review(event, seen))


def deny(world: World, event: Deny, out: list[Output]) -> None:
    """Blocks a blocked action for good, as its next revision."""
    run, seen = _reviewed(world, event, out)
    run.decided.decision = people.denied(seen, event, world.now)
    _move(run, Transition(State.DENIED))
    out.append(Output("decisions", world.name, run.decided.decision))


def report_outcome(world: World, fleet: FleetAccess, event: Outcome, out: list[Output]) -> None:
    """Moves an action on by what its agent reports."""
    run = _run(world, event.action, event, out)
    decided, state = run.decided, State(run.decided.state)
    if event.sender not in (None, decided.agent):
        raise EventError(f"action: {event.action} is another agent's")
    if event.ok is False and (tool := world.policy.tool(decided.name)) and tool.on_error == "unknown":
        event = run.outcome = event.model_copy(update={"ok": None})
    if (transition := _OUTCOMES[state].get(event.ok)) is not None:
        decided.decision = _with_outcome(decided.decision, event)
        if transition is _BYPASS and (action := run.action) is not None:
            decided.marks = rulebook.note_bypass(world, action, fleet.counts)
        if decided.marks is not None:
            decided.marks = rulebook.note_outcome(world, decided.marks, event, fleet.counts)
        _move(run, transition)
    elif event.ok is not _ALREADY[state]:
        raise EventError(f"action: {event.action} has already {state}")


def lease_ran_out(world: World, undo: Undo, out: list[Output]) -> None:
    """No outcome came in time."""
    _move(_run(world, undo.action, None, out), _LEASE_RAN_OUT)


def recall(world: World, event_id: str) -> Seen | None:
    """What a step knows of an id. Expired ids are swept each minute, and this does not wait for that."""
    ids = world.table(IDS)
    if (seen := ids.peek(event_id)) is not None and ids.get(event_id) is None:
        ids.delete(event_id)
        window_ended(world, event_id, seen)
        return ids.get(event_id)
    return seen


def window_ended(world: World, event_id: str, seen: Seen) -> None:
    """An id has expired. Time settles no doubt, so an action gets more windows while its effects are in doubt."""
    if seen.decided is None or (undo := world.undos.get(seen.decided.step)) is None:
        return
    if world.is_in_doubt(undo):
        since = world.now - (world.now - seen.since) % world.policy.retention.ids
        world.history.remember(event_id, seen.digest, since, seen.decided)
    else:
        endings.forget(world, undo)


def _move(run: Run, transition: Transition) -> None:
    decided = run.decided
    decided.state, decided.text, decided.deadline = transition.to, None, None
    run.world.history.amend(run.id)
    for work in transition.work:
        work(run)
    if transition.to is State.SUCCEEDED:
        decided.content = None


def _run(world: World, action_id: str, outcome: Outcome | None, out: list[Output]) -> Run:
    if (seen := recall(world, action_id)) is None or seen.decided is None:
        raise EventError(f"action: {world.name} has no action {action_id}, or it is past the window for ids")
    return Run(world, action_id, seen, seen.decided, outcome, out)


def _reviewed(world: World, event: Verdict, out: list[Output]) -> tuple[Run, dict[str, Any]]:
    """The blocked action that a person answers, and its decision. Raises EventError if that is not what they read."""
    run = _run(world, event.action, None, out)
    if run.decided.state != State.BLOCKED:
        raise EventError(f"action: {event.action} {_NOT_OPEN.get(State(run.decided.state), 'is not blocked')}")
    seen = orjson.loads(run.decided.decision)
    if event.revision not in (None, seen["revision"]):
        raise EventError(f"revision: {event.action} is at revision {seen['revision']}, not {event.revision}")
    return run, seen


def _has_consequences(world: World, action: Action) -> bool:
    """Whether an outcome may need the action itself: to read its result, or to apply its effects again."""
    tool = world.policy.tool(action.name)
    return bool(action.effects if tool is None else tool.effects or tool.observes)


def _with_outcome(decision: bytes, event: Outcome) -> bytes:
    """The decision as a repeat of the action gets it. `outcome` is its last key, and no string holds a bare quote."""
    outcome = orjson.dumps({"ok": event.ok} if event.result is None else {"ok": event.ok, "result": event.result})
    return b'%b,"outcome":%b}' % (decision[:-1].partition(b',"outcome":')[0], outcome)
