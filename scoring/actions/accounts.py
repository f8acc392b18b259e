"""What a call of a listed tool does, by the policy's account of that tool, in each state that the world may be in."""

from collections.abc import Sequence
from dataclasses import dataclass

from phigate.models import limits
from phigate.models.effects import AnyEffect, DeleteEffect, LinkEffect, Reliance, SetEffect, UnlinkEffect
from phigate.models.errors import EventError
from phigate.models.events import Action
from phigate.models.policy.tools import Tool
from phigate.scoring.actions.calls import Call, Sight, built, expand
from phigate.scoring.actions.causes import Cause
from phigate.scoring.world.branches import Assumptions
from phigate.scoring.world.doubt import Ending
from phigate.scoring.world.undo import Undo
from phigate.scoring.world.world import World

_EFFECTS: dict[str, type[AnyEffect]] = {
    "set": SetEffect,
    "delete": DeleteEffect,
    "link": LinkEffect,
    "unlink": UnlinkEffect,
}


@dataclass(slots=True)
class Work:
    """What an action does, and what it relies on."""

    effects: Sequence[AnyEffect]
    relies_on: Sequence[Reliance]


@dataclass(slots=True)
class Account:
    """An action's work as the world stands, and the rules of its tool that it fails in any state."""

    work: Work
    lease: float
    failed_rules: Sequence[Cause] = ()
    other_work: Sequence[Work] = ()
    """What it would do instead, if the values that the account builds on turn out otherwise."""
    waits_for: Sequence[Undo] = ()
    unconfirmed: Sequence[str] = ()
    """The reasons for which those values are unknown, as claims carry them."""


class UnscorableCall(EventError):
    """A call whose effects cannot be worked out. The rules that it fails usually say why."""

    def __init__(self, cause: Cause, failed_rules: Sequence[Cause] = ()) -> None:
        super().__init__(cause.message)
        self.cause = cause
        self.failed_rules = failed_rules


def unscorable(problem: object, remedy: str | None = None) -> Cause:
    """The block of an action whose effects cannot be worked out or tried."""
    return Cause("unscorable", 1.0, f"it cannot be scored: {problem}", remedy or "correct the action, and use a new id")


def account_of(world: World, action: Action, tool: Tool, assumed: Assumptions) -> Account:
    """The agent may add beliefs and lengthen the lease, since those only make the gate stricter."""
    if tool.read_only and not tool.rules:
        return Account(Work((), ()), _lease_of_read(world, action, tool))
    calls, waits_for = _possible_calls(world, action, tool, assumed)
    verdicts = [call.failed_rules() for call in calls]
    failed: dict[int, Cause] = {}
    for verdict in verdicts:
        for index, cause in verdict.items():
            if index not in failed:
                certain = all(index in other for other in verdicts)
                failed[index] = cause if certain else cause.waiting_for(waits_for)
    causes = list(failed.values())
    if tool.read_only:
        return Account(Work((), ()), _lease_of_read(world, action, tool), causes)
    works: list[Work] = []
    for call in calls:
        try:
            if not call.sight.assumed and (work := _work_of(call, action, tool)) not in works:
                works.append(work)
        except EventError as error:
            cause = unscorable(call.explained(str(error)), call.look_again())
            raise UnscorableCall(cause.waiting_for(waits_for), causes) from None
    unconfirmed = sorted({reason for call in calls for reasons in call.unknown.values() for reason in reasons})
    return Account(works[0], max(action.lease, tool.lease), causes, works[1:], waits_for, unconfirmed)


def _lease_of_read(world: World, action: Action, tool: Tool) -> float:
    """A read holds nothing. Its lease only says when its result is lost, which is at the latest when its id expires."""
    return min(action.lease, world.policy.retention.ids) if tool.observes else 0.0


def effects_of(world: World, action: Action) -> Sequence[AnyEffect]:
    """What an action that is known to have run did to the world as it stands. Raises EventError."""
    if (tool := world.policy.tool(action.name)) is None:
        return action.effects
    call = Call(world, action, tool, Sight())
    call.failed_rules()
    return _work_of(call, action, tool).effects


def _possible_calls(world: World, action: Action, tool: Tool, assumed: Assumptions) -> tuple[list[Call], list[Undo]]:
    """The call as the world stands, then in each ending, on the session's branch, and without its unknown values."""
    present: Ending = {}
    endings = [present]
    waits_for: list[Undo] = []
    tried: dict[str, frozenset[str] | None] = {}
    while True:
        calls = [
            Call(world, action, tool, Sight(ending, assumptions))
            for ending in endings
            for assumptions in (({}, assumed) if assumed else ({},))
        ]
        calls += [Call(world, action, tool, call.sight._replace(blind=True)) for call in calls if call.unknown]
        # One entity's values can name another, so a new ending may bring more doubt into view.
        reads = dict(tried)
        for call in calls:
            for entity, names in call.reads:
                if entity in world.undos.holders:
                    known = reads.get(entity, frozenset())
                    reads[entity] = None if names is None or known is None else names | known
        if reads == tried:
            return calls, waits_for
        others, waits_for = world.doubt_about(tried := reads)
        if others is None:
            cause = unscorable("too many actions in doubt hold what it reads", "propose it again later")
            raise UnscorableCall(cause.waiting_for(waits_for))
        endings = [present, *others] if len(others) > 1 else [present]


def _work_of(call: Call, action: Action, tool: Tool) -> Work:
    if call.unnamed is not None:
        raise EventError(call.unnamed)
    compiled, scope = tool.compiled, call.scope
    effects = [built(_EFFECTS[data["op"]], data) for data in expand(compiled.effects, scope, limits.EFFECTS)]
    relies_on = [built(Reliance, data) for data in expand(compiled.relies_on, scope, limits.RELIANCES)]
    return Work(effects, relies_on + [reliance for reliance in action.relies_on if reliance not in relies_on])
