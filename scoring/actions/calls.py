"""One call of a listed tool: its variables, its rules, and the filling of its templates."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypeVar

import orjson
from pydantic import BaseModel, ValidationError

from phigate.models import limits
from phigate.models.effects import DeleteEffect
from phigate.models.errors import EventError
from phigate.models.events import Action
from phigate.models.policy.cel.expressions import EvalError
from phigate.models.policy.cel.values import as_variable
from phigate.models.policy.settings import SEVERITY
from phigate.models.policy.templates import Template
from phigate.models.policy.tools import Clause, CompiledRule, Tool
from phigate.models.problems import first_problem
from phigate.scoring.actions.causes import Cause, listing
from phigate.scoring.world.branches import Assumptions
from phigate.scoring.world.claims import StoredClaim
from phigate.scoring.world.doubt import Ending
from phigate.scoring.world.values import Values
from phigate.scoring.world.world import World

_UNSET = re.compile(r'No value with name "(\w+)" found in Activation')
_MESSAGE_LENGTH = 1000
_LISTED_ENTITIES = 64
Built = TypeVar("Built", bound=BaseModel)


class Sight(NamedTuple):
    """One state that the world may be in. With `blind`, a value that is unknown is missing, and not as last seen."""

    ending: Ending = {}  # noqa: RUF012 - never changed
    assumed: Assumptions = {}  # noqa: RUF012
    blind: bool = False

    def claims(self, world: World, entity: str) -> dict[str, StoredClaim]:
        """An entity's working claims."""
        claims: dict[str, StoredClaim | None] = {name: cell[0] for name, cell in world.entities.get(entity, {}).items()}
        claims.update((name, claim) for (about, name), claim in self.ending.items() if about == entity)
        claims.update(self.assumed.get(entity, {}))
        return {name: claim for name, claim in claims.items() if claim is not None}


def built_ins(world: World, action: Action, clock: bool) -> dict[str, Any]:
    """The variables that every expression sees. `now` is slow to make, so it comes only with `clock`."""
    variables = {
        "args": action.args,
        "agent": action.agent,
        "session": action.session,
        "constants": world.policy.constants,
        "tool": action.name,
        "world": world.name,
        "action": action.id,
        "context": action.context,
    }
    if clock:
        variables["now"] = as_variable(datetime.fromtimestamp(world.now, UTC))
    return variables


class Call:
    """The variables of one call. One that cannot be worked out is left unset, so that whatever needs it fails."""

    def __init__(self, world: World, action: Action, tool: Tool, sight: Sight) -> None:
        self._action, self._tool, self.sight = action, tool.compiled, sight
        self.scope = built_ins(world, action, tool.reads_clock)
        self.unnamed: str | None = None
        """Why one of its entities has no name."""
        self.reads: list[tuple[str, frozenset[str] | None]] = []
        """Its entities, each with the attributes that the tool's account reads there."""
        self.unknown: dict[tuple[str, str], Sequence[str]] = {}
        """Those of them that are unknown, and why."""
        self._named: dict[str, bool] = {}
        self._faults: dict[str, str] = {}
        for variable, clause in self._tool.entities.items():
            self._bind_entity(world, variable, clause, tool.reads[variable])

    def _bind_entity(self, world: World, variable: str, clause: Clause, reads: frozenset[str] | None) -> None:
        try:
            names = [built(DeleteEffect, data).entity for data in expand([clause], self.scope, limits.RELIANCES)]
        except EventError as error:
            self._unset(variable, str(error))
            self.unnamed = self.unnamed or self._faults[variable]
            return
        values = [self._values(world, name, reads) for name in names]
        self.scope[variable] = values if clause.for_each is not None else values[0] if values else {}
        self._named.update(zip(names, map(bool, values), strict=True))

    def _unset(self, variable: str, problem: str) -> None:
        self._faults[variable] = self.explained(problem)
        self.scope.pop(variable, None)  # it may have the name of a built-in one

    def _values(self, world: World, entity: str, reads: frozenset[str] | None) -> Values:
        self.reads.append((entity, reads))
        values = {}
        for name, claim in self.sight.claims(world, entity).items():
            if claim.unconfirmed and (reads is None or name in reads):
                self.unknown[entity, name] = claim.unconfirmed
            if not (claim.unconfirmed and self.sight.blind):
                values[name] = claim.value
        return values

    def explained(self, message: str) -> str:
        """The first cause of an error, where the error itself is that a variable is unset."""
        unset = _UNSET.search(message)
        return self._faults.get(unset[1], message) if unset else message

    def look_again(self) -> str | None:
        """The remedy for whatever fails for want of a value that is unknown."""
        unknown = [f"{name} of {entity}" for entity, name in sorted(self.unknown)]
        return f"read {listing(unknown)} again, as the last value is not confirmed" if self.sight.blind else None

    def failed_rules(self) -> dict[int, Cause]:
        """Works out the `let` values, then gives the rules that fail by their place in the list."""
        for variable, expression in self._tool.let.items():
            if isinstance(value := expression.value(self.scope), EvalError):
                self._unset(variable, value.message)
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
        remedy = self.look_again() or remedy
        entities = list(self._named)[:_LISTED_ENTITIES]
        return Cause("rule", SEVERITY[rule.severity], message, remedy, entities, None, rule.id, rule.severity)

    def _text(self, template: Template) -> str | None:
        """A fault in a rule's wording must not hide that the rule failed."""
        try:
            text = template.fill(self.scope)
        except EventError:
            return None
        return None if text is None else str(text)[:_MESSAGE_LENGTH]


def expand(clauses: Sequence[Clause], scope: dict[str, Any], most: int) -> list[dict[str, Any]]:
    filled: list[dict[str, Any]] = []
    for clause in clauses:
        for inner in repetitions(clause, scope):
            if len(filled) == most:
                raise EventError(f"the tool's account expands to more than {most} entries")
            filled.append(clause.template.fill(inner))
    return filled


def repetitions(clause: Clause, scope: dict[str, Any]) -> Iterator[dict[str, Any]]:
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


def built(model: type[Built], data: dict[str, Any]) -> Built:
    """A filled template meets the same checks as an event, and must be storable like one."""
    try:
        if len(orjson.dumps(data, option=orjson.OPT_UTC_Z)) > limits.EVENT_BYTES:
            raise EventError(f"the tool's account gives an entry of more than {limits.EVENT_BYTES} bytes")
        return model.model_validate(data)
    except ValidationError as error:
        raise EventError(str(first_problem(error, data, model))) from None
    except orjson.JSONEncodeError as error:
        raise EventError(f"the tool's account gives a value that is not JSON: {error}") from None
