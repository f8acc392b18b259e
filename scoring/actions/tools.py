"""Applies the policy's account of a tool to one call, and to its result."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple, TypeVar

import orjson
from pydantic import BaseModel, ValidationError

from phigate.models import limits
from phigate.models.effects import AnyEffect, DeleteEffect, LinkEffect, Reliance, SetEffect, UnlinkEffect
from phigate.models.errors import EventError
from phigate.models.events import Action, Claim, Outcome
from phigate.models.policy.cel.expressions import EvalError
from phigate.models.policy.cel.values import as_variable
from phigate.models.policy.settings import SEVERITY
from phigate.models.policy.templates import Template
from phigate.models.policy.tools import Clause, CompiledRule, Tool
from phigate.models.problems import first_problem
from phigate.scoring.actions.beliefs import believed_values
from phigate.scoring.actions.causes import Cause, listing
from phigate.scoring.world.branches import Assumptions
from phigate.scoring.world.world import World

_EFFECTS: dict[str, type[AnyEffect]] = {
    "set": SetEffect,
    "delete": DeleteEffect,
    "link": LinkEffect,
    "unlink": UnlinkEffect,
}
_UNSET = re.compile(r'No value with name "(\w+)" found in Activation')
_MESSAGE_LENGTH = 1000
_LISTED_ENTITIES = 64
Built = TypeVar("Built", bound=BaseModel)


class Account(NamedTuple):
    """What an action does, what it relies on, and the rules of its tool that it fails."""

    effects: Sequence[AnyEffect]
    relies_on: Sequence[Reliance]
    lease: float
    failed_rules: Sequence[Cause] = ()


class UnscorableCall(EventError):
    """A call whose effects cannot be worked out. The rules that it fails usually say why."""

    def __init__(self, message: str, failed_rules: list[Cause]) -> None:
        super().__init__(message)
        self.failed_rules = failed_rules


def account_of(world: World, action: Action, tool: Tool, assumed: Assumptions) -> Account:
    """The agent may add beliefs and lengthen the lease, since those only make the gate stricter."""
    call = _Call(world, action, tool, {})
    failed = call.failed_rules()
    if assumed:
        failed = _Call(world, action, tool, assumed).failed_rules() | failed
    causes = list(failed.values())
    if tool.read_only:
        return Account((), (), 0.0, causes)
    if call.unnamed is not None:
        raise UnscorableCall(call.unnamed, causes)
    compiled, scope = tool.compiled, call.scope
    try:
        effects = [_built(_EFFECTS[data["op"]], data) for data in _expand(compiled.effects, scope, limits.EFFECTS)]
        relies_on = [_built(Reliance, data) for data in _expand(compiled.relies_on, scope, limits.RELIANCES)]
    except EventError as error:
        raise UnscorableCall(call.explained(str(error)), causes) from None
    relies_on += [reliance for reliance in action.relies_on if reliance not in relies_on]
    return Account(effects, relies_on, max(action.lease, tool.lease), causes)


def observations_of(world: World, action: Action, tool: Tool, outcome: Outcome) -> list[Claim]:
    """The claims that a successful call's result supports."""
    if not tool.observes:
        return []
    scope = _Call(world, action, tool, {}).scope | {"result": outcome.result}
    common = {"world": world.name, "id": outcome.id, "observedAt": _began(world, action) if tool.read_only else None}
    claims = []
    for data in _expand(tool.compiled.observes, scope, limits.CLAIMS_PER_RESULT):
        left_out = data.pop("except")
        if isinstance(data["attributes"], dict):
            data["attributes"] = {name: value for name, value in data["attributes"].items() if name not in left_out}
        if data["attributes"] != {}:
            claims.append(_built(Claim, common | data))
    return claims


def _began(world: World, action: Action) -> datetime:
    """A read may have been answered the moment it was allowed, so a slow one must not erase what was written since."""
    since = world.history.seen[action.id][0]
    moment = datetime.fromtimestamp(since, UTC)
    return moment + timedelta(microseconds=1) if moment.timestamp() < since else moment


class _Call:
    """The variables of one call. One that cannot be worked out is left unset, so that whatever needs it fails."""

    def __init__(self, world: World, action: Action, tool: Tool, assumed: Assumptions) -> None:
        self._action, self._tool = action, tool.compiled
        self.scope: dict[str, Any] = {
            "args": action.args,
            "agent": action.agent,
            "session": action.session,
            "constants": world.policy.constants,
        }
        if tool.reads_clock:
            self.scope["now"] = as_variable(datetime.fromtimestamp(world.now, UTC))
        self.unnamed: str | None = None
        """Why one of its entities has no name."""
        self._named: dict[str, bool] = {}
        self._faults: dict[str, str] = {}
        for variable, clause in self._tool.entities.items():
            self._bind_entity(world, variable, clause, assumed)

    def _bind_entity(self, world: World, variable: str, clause: Clause, assumed: Assumptions) -> None:
        try:
            names = [_built(DeleteEffect, data).entity for data in _expand([clause], self.scope, limits.RELIANCES)]
        except EventError as error:
            self._faults[variable] = self.explained(str(error))
            self.unnamed = self.unnamed or self._faults[variable]
            return
        values = [believed_values(world, name, assumed) for name in names]
        self.scope[variable] = values if clause.for_each is not None else values[0] if values else {}
        self._named.update(zip(names, map(bool, values), strict=True))

    def explained(self, message: str) -> str:
        """The first cause of an error, where the error itself is that a variable is unset."""
        unset = _UNSET.search(message)
        return self._faults.get(unset[1], message) if unset else message

    def failed_rules(self) -> dict[int, Cause]:
        """Works out the `let` values, then gives the rules that fail by their place in the list."""
        for variable, expression in self._tool.let.items():
            if isinstance(value := expression.value(self.scope), EvalError):
                self._faults[variable] = self.explained(value.message)
            else:
                self.scope[variable] = as_variable(value)
        answers = ((index, rule, rule.test.test(self.scope)) for index, rule in enumerate(self._tool.rules))
        return {index: self._cause(rule, answer) for index, rule, answer in answers if answer is not True}

    def _cause(self, compiled: CompiledRule, answer: bool | EvalError) -> Cause:
        rule = compiled.rule
        if isinstance(answer, EvalError):
            message = f"{rule.id} cannot be checked: {self.explained(answer.message)}"[:_MESSAGE_LENGTH]
            unknown = [name for name, known in self._named.items() if not known]
            remedy = f"look up {listing(unknown)} first" if unknown else "check the arguments, and what they name"
        else:
            message = self._text(compiled.message) or f"{self._action.name} requires {' '.join(rule.require.split())}"
            remedy = self._text(compiled.remedy) or f"change the call so that it meets {rule.id}"
        entities = list(self._named)[:_LISTED_ENTITIES]
        return Cause("rule", SEVERITY[rule.severity], message, remedy, entities, None, rule.id, rule.severity)

    def _text(self, template: Template) -> str | None:
        """A fault in a rule's wording must not hide that the rule failed."""
        try:
            text = template.fill(self.scope)
        except EventError:
            return None
        return None if text is None else str(text)[:_MESSAGE_LENGTH]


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
        if isinstance(items, dict):
            items = [{"key": key, "value": items[key]} for key in sorted(items, key=str)]
        if not isinstance(items, list) or len(items) > limits.CLAIMS_PER_RESULT:
            problem = (
                items.message
                if isinstance(items, EvalError)
                else f"not a list or map of {limits.CLAIMS_PER_RESULT} or fewer"
            )
            raise EventError(f"`{clause.for_each.source}` failed: {problem}")
        scopes = [scope | {"item": as_variable(item)} for item in items]
    for inner in scopes:
        answer = True if clause.condition is None else clause.condition.test(inner)
        if isinstance(answer, EvalError):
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
