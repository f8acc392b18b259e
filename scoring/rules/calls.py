"""A call as the rules see it, and the marks that it leaves for its outcome."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import orjson

from phigate.models.policy.cel.expressions import EvalError, Expression
from phigate.models.policy.cel.values import as_json
from phigate.models.policy.rules import Rule, Selector
from phigate.scoring.rules.demands import Counts
from phigate.scoring.rules.memory import KeyedOwner, Memory

ANY_KEY = "*"
"""The key of an earlier call whose `same` could not be worked out. It may have been the same as any other."""

_LONGEST_PLAIN_KEY = 48

Variables = dict[str, Any]


class Unchecked(Exception):
    """Why a rule cannot be evaluated on a call, which therefore fails it."""


class Breach(NamedTuple):
    """The evidence against a call, and what would lift it."""

    evidence: str
    remedy: str
    excess: float | None = None


class Past(NamedTuple):
    """An allowed call, as later calls and its own outcome refer to it."""

    action: str
    tool: str
    at: float
    step: int

    def __str__(self) -> str:
        return f"{self.tool} (action {self.action})"


class Candidate(NamedTuple):
    """A call that is being decided."""

    past: Past
    """What it becomes if it is allowed."""
    variables: Variables
    goal: str | None
    owners: dict[str, KeyedOwner]
    """By a rule's `keeper`, the key and the owner of its memory."""
    counts: Counts
    pending: dict[str, Any]
    """By rule, what `Check.breach` worked out for `Check.applied`. A rule that could not be checked has none."""


class Mark(NamedTuple):
    """A place in a rule's memory that a call's outcome may change. `detail` is JSON, and up to the rule's test."""

    role: str
    key: str
    detail: Any = None


class Ending(NamedTuple):
    """An outcome, with the call that it ends. `variables` are there if some entry of `after` or `from` needs them."""

    past: Past
    ok: bool | None
    had_failed: bool
    first: bool
    """Whether the call had no outcome before."""
    variables: Variables
    counts: Counts


def evaluate(expression: Expression, variables: Variables) -> Any:
    """The expression's value. Raises Unchecked."""
    if type(value := expression.value(variables)) is EvalError:
        raise Unchecked(value.message)
    return value


def holds(condition: Expression | None, variables: Variables) -> bool:
    """Whether a condition is true or absent. Raises Unchecked."""
    if condition is None:
        return True
    if isinstance(answer := condition.test(variables), EvalError):
        raise Unchecked(answer.message)
    return answer


def selects(selectors: Sequence[Selector], variables: Variables) -> bool:
    """Whether any of these entries, which match the tool's name, selects the call. Raises Unchecked if unsure."""
    doubt = None
    for selector in selectors:
        try:
            if holds(selector.condition, variables):
                return True
        except Unchecked as error:
            doubt = error
    if doubt is not None:
        raise doubt
    return False


def may_select(selectors: Sequence[Selector], variables: Variables) -> bool:
    """As `selects`, for a call that counts against later ones: doubt is taken as yes."""
    return any(it.condition is None or it.condition.test(variables) is not False for it in selectors)


def same_key(rule: Rule, variables: Variables) -> str:
    """What two calls share exactly when they agree on the rule's `same`. Raises Unchecked."""
    if (same := rule.compiled.same) is None:
        return ""
    if (value := evaluate(same, variables)) is None:
        raise Unchecked(f"{rule.same} is null")
    return key_of(value)


def key_of(value: Any) -> str:
    """A value as a short key. 7, 7.0 and "7" give the same one."""
    if type(value) is int:
        return f"={value}"
    if type(value) is not str and type(value := _named(as_json(value))) is not str:
        return "&" + _hash(orjson.dumps(value, option=orjson.OPT_SORT_KEYS))
    return "=" + value if len(value) <= _LONGEST_PLAIN_KEY else "#" + _hash(value.encode())


def _named(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _named(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_named(item) for item in value]
    if value is None or type(value) is bool:
        return value
    return str(int(value) if type(value) is float and value.is_integer() else value)


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


class Check:
    """One kind of test. It judges a call, and keeps what later calls need to know of this one."""

    def breach(self, rule: Rule, call: Candidate, memory: Memory) -> Breach | None:
        """Why a call to which the rule applies fails it, if it does. Raises Unchecked. Changes nothing that counts."""
        raise NotImplementedError

    def applied(self, rule: Rule, call: Candidate, memory: Memory) -> Mark | None:
        """Notes that a call to which the rule applies was allowed."""
        return None

    def spoiled(self, rule: Rule, key: str, past: Past, memory: Memory, ends_by: float) -> Mark | None:
        """Notes the allow of a call in `since` or `notAfter`. With no outcome, it is taken to be over at `ends_by`."""
        return None

    def helped(self, rule: Rule, key: str, ending: Ending, selectors: list[Selector], memory: Memory) -> None:
        """Notes the success of a call that these entries of `after` or `from` select."""

    def ended(self, rule: Rule, mark: Mark, ending: Ending, memory: Memory) -> None:
        """Notes the outcome of a call for which `applied` or `spoiled` gave this mark."""
