"""Applies the policy's account of a tool to one call, and to its result."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypeVar

import orjson
from pydantic import BaseModel, ValidationError

from phigate.models import limits
from phigate.models.effects import AnyEffect, DeleteEffect, LinkEffect, Reliance, SetEffect, UnlinkEffect
from phigate.models.errors import EventError
from phigate.models.events import Action, Claim, Outcome
from phigate.models.problems import first_problem
from phigate.models.rules import Fault
from phigate.models.settings import SEVERITY
from phigate.models.tools import Clause, Tool
from phigate.scoring.actions.causes import Cause, listing
from phigate.scoring.actions.trial import believed_values
from phigate.scoring.world.branches import Assumptions
from phigate.scoring.world.world import World

_EFFECTS: dict[str, type[AnyEffect]] = {
    "set": SetEffect,
    "delete": DeleteEffect,
    "link": LinkEffect,
    "unlink": UnlinkEffect,
}
Built = TypeVar("Built", bound=BaseModel)


class Account(NamedTuple):
    """What an action does, what it relies on, and the rules of its tool that it fails."""

    effects: Sequence[AnyEffect]
    relies_on: Sequence[Reliance]
    lease: float
    failed_rules: Sequence[Cause] = ()


def account_of(world: World, action: Action, tool: Tool, assumed: Assumptions) -> Account:
    """The agent may add beliefs and lengthen the lease, since those only make the gate stricter."""
    scope, failed = _check_rules(world, action, tool, {})
    if assumed:
        failed = _check_rules(world, action, tool, assumed)[1] | failed
    if tool.read_only:
        return Account((), (), 0.0, list(failed.values()))
    try:
        effects = [_built(_EFFECTS[data["op"]], data) for data in _expand(tool.compiled.effects, scope, limits.EFFECTS)]
        relies_on = [_built(Reliance, data) for data in _expand(tool.compiled.relies_on, scope, limits.RELIANCES)]
    except EventError as error:
        if not any(cause.severity == "critical" for cause in failed.values()):
            raise
        raise UnscorableCall(str(error), list(failed.values())) from None
    relies_on += [reliance for reliance in action.relies_on if reliance not in relies_on]
    return Account(effects, relies_on, max(action.lease, tool.lease), list(failed.values()))


class UnscorableCall(EventError):
    """A call whose effects cannot be worked out. The rules that it fails usually say why."""

    def __init__(self, message: str, failed_rules: list[Cause]) -> None:
        super().__init__(message)
        self.failed_rules = failed_rules


def observations_of(world: World, action: Action, tool: Tool, outcome: Outcome) -> list[Claim]:
    """The claims that a successful call's result supports."""
    scope = _built_in(world, action) | {"result": outcome.result}
    claims = []
    for data in _expand(tool.compiled.observes, scope, limits.CLAIMS_PER_RESULT):
        left_out = data.pop("except")
        if isinstance(data["attributes"], dict):
            data["attributes"] = {name: value for name, value in data["attributes"].items() if name not in left_out}
        claims.append(_built(Claim, {"world": world.name, "id": outcome.id, **data}))
    return claims


def _built_in(world: World, action: Action) -> dict[str, Any]:
    return {
        "args": action.args,
        "agent": action.agent,
        "session": action.session,
        "now": datetime.fromtimestamp(world.now, UTC),
        "constants": world.policy.constants,
    }


def _check_rules(
    world: World, action: Action, tool: Tool, assumed: Assumptions
) -> tuple[dict[str, Any], dict[int, Cause]]:
    """The variables of a call, and the rules that it fails by their place in the list."""
    scope = _built_in(world, action)
    named: list[str] = []
    for variable, clause in tool.compiled.entities.items():
        names = [_built(DeleteEffect, data).entity for data in _expand([clause], scope, limits.RELIANCES)]
        values = [believed_values(world, name, assumed) for name in names]
        scope[variable] = values if clause.for_each is not None else values[0] if values else {}
        named += names
    faults: dict[str, str] = {}
    for variable, expression in tool.compiled.let.items():
        if isinstance(value := expression.value(scope), Fault):
            faults[f'No value with name "{variable}" found in Activation'] = faults.get(value.message, value.message)
        else:
            scope[variable] = value
    failed = {}
    for index, (rule, expression) in enumerate(tool.compiled.rules):
        answer = expression.test(scope)
        if answer is True:
            continue
        message = rule.message or f"{action.name} requires {' '.join(rule.require.split())}"
        remedy = rule.remedy or f"change the call so that it meets {rule.id}"
        if isinstance(answer, Fault):
            message = f"{rule.id} cannot be checked: {faults.get(answer.message, answer.message)}"
            unknown = [name for name in named if name not in world.entities]
            remedy = (
                f"look up {listing(unknown)} first" if unknown else "check the arguments, and look up what they name"
            )
        failed[index] = Cause(
            "rule", SEVERITY[rule.severity], message, remedy, named[:64], None, rule.id, rule.severity
        )
    return scope, failed


def _expand(clauses: Sequence[Clause], scope: dict[str, Any], most: int) -> list[dict[str, Any]]:
    filled: list[dict[str, Any]] = []
    for clause in clauses:
        for inner in _repetitions(clause, scope):
            if len(filled) == most:
                raise EventError(f"the tool's account expands to more than {most} entries")
            filled.append(clause.template.fill(inner))
    return filled


def _repetitions(clause: Clause, scope: dict[str, Any]) -> Iterator[dict[str, Any]]:
    scopes = [scope]
    if clause.for_each is not None:
        items = clause.for_each.value(scope)
        if not isinstance(items, list) or len(items) > limits.CLAIMS_PER_RESULT:
            problem = (
                items.message if isinstance(items, Fault) else f"not a list of {limits.CLAIMS_PER_RESULT} or fewer"
            )
            raise EventError(f"`{clause.for_each.source}` failed: {problem}")
        scopes = [scope | {"item": item} for item in items]
    for inner in scopes:
        answer = True if clause.condition is None else clause.condition.test(inner)
        if isinstance(answer, Fault):
            raise EventError(f"`{clause.condition and clause.condition.source}` failed: {answer.message}")
        if answer:
            yield inner


def _built(model: type[Built], data: dict[str, Any]) -> Built:
    """A filled template meets the same checks as an event, and must be storable like one."""
    try:
        if len(orjson.dumps(data, option=orjson.OPT_UTC_Z)) > limits.EVENT_BYTES:
            raise EventError(f"the tool's account gives an entry of more than {limits.EVENT_BYTES} bytes")
        return model.model_validate(data)
    except ValidationError as error:
        raise EventError(str(first_problem(error, data, model))) from None
    except orjson.JSONEncodeError as error:
        raise EventError(f"the tool's account gives a value that is not JSON: {error}") from None
