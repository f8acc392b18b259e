"""Rules across calls: the policy's `rules:` section, checked and compiled. scoring/rules applies them."""

import hashlib
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Annotated, Any, Literal, NamedTuple, Self

import orjson
from pydantic import BeforeValidator, Field, model_validator

from phigate.models import limits
from phigate.models.fields import LowerCased, Name
from phigate.models.policy import wildcards
from phigate.models.policy.cel.expressions import Expression
from phigate.models.policy.settings import Amount, Duration, PlacedError, Setting, not_a_boolean
from phigate.models.policy.templates import Template
from phigate.models.policy.tools import BUILT_IN, placed
from phigate.models.problems import Path

USER = "user"
"""In `from`, what the user said rather than a tool."""

Scope = Literal["session", "agent", "world", "fleet"]
Consequence = Literal["warn", "ask", "block", "forbid"]
TestName = Literal["require", "after", "notAfter", "atMost", "from", "failuresAtMost"]

_TESTS: tuple[TestName, ...] = ("require", "after", "notAfter", "atMost", "from", "failuresAtMost")
_NEEDS = {"since": "after", "sum": "atMost", "value": "from", "from": "value"}
_INDEXED_NAMES = 1024
_WITH_RESULT = (*BUILT_IN, "result")
_NO_PART_OF_THE_TEST = {"tools", "if_", "else_", "message", "remedy", "at_most", "failures_at_most"}


class Calls(Setting):
    """The calls of the tools that match `tool`, for which the rule `if` holds."""

    tool: Name
    if_: str | None = Field(None, alias="if")


class Origin(Calls):
    """Where a value may come from: `user`, or the results of some calls. `values` picks the fields that count."""

    values: str | None = None


def name_or_mapping(entry: Any) -> Any:
    """Lets `pay` stand for `{tool: pay}`."""
    return entry if isinstance(entry, dict | Calls) else {"tool": entry}


def one_or_list(entries: Any) -> Any:
    """Lets `pay` stand for `[pay]`."""
    if isinstance(entries, str) and "," in entries:
        raise ValueError(f"should be a list: write [{entries[:60]}]")
    return [entries] if isinstance(entries, str) else entries


CallList = Annotated[
    list[Annotated[Calls, BeforeValidator(name_or_mapping)]], Field(min_length=1), BeforeValidator(one_or_list)
]
OriginList = Annotated[
    list[Annotated[Origin, BeforeValidator(name_or_mapping)]], Field(min_length=1), BeforeValidator(one_or_list)
]


def as_source(rule: Any) -> Any:
    """YAML reads `require: false` as a boolean."""
    return str(rule).lower() if isinstance(rule, bool) else rule


class Selector(NamedTuple):
    """A compiled entry of `tools`, `after`, `since`, `notAfter` or `from`."""

    tool: str
    condition: Expression | None
    values: Expression | None


class CompiledTest(NamedTuple):
    """A Rule's expressions, ready to run."""

    tools: list[Selector]
    condition: Expression | None
    require: Expression | None
    same: Expression | None
    sum: Expression | None
    value: Expression | None
    helpers: list[Selector]
    """The earlier calls that count for a later one: `after`, or the tools in `from`."""
    spoilers: list[Selector]
    """The earlier calls that count against it: `since` or `notAfter`."""
    message: Template
    remedy: Template


class Rule(Setting):
    """One test that the calls of some tools must pass. docs/rules.md describes each key."""

    id: Name
    tools: CallList
    if_: Annotated[str, BeforeValidator(as_source)] | None = Field(None, alias="if")
    require: Annotated[str, BeforeValidator(as_source)] | None = None
    after: CallList | None = None
    since: CallList | None = None
    not_after: CallList | None = None
    at_most: Amount | None = None
    sum: str | None = None
    value: str | None = None
    from_: OriginList | None = Field(None, alias="from")
    failures_at_most: (
        Annotated[int, Field(ge=0, le=limits.FAILURES_IN_A_ROW), BeforeValidator(not_a_boolean)] | None
    ) = None
    same: str | None = None
    within: Duration | None = None
    scope: Annotated[Scope, LowerCased] | None = None
    else_: Annotated[Consequence, LowerCased] = Field("block", alias="else")
    message: str | None = None
    remedy: str | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._check_keys()
        self._check_scope()
        self._check_that_it_can_be_met()
        self.compiled  # noqa: B018 - compile now, so that a bad rule fails the load
        return self

    @cached_property
    def _given(self) -> dict[str, Any]:
        """The keys that it has, as they are written."""
        return self.model_dump(exclude_none=True)

    @cached_property
    def test(self) -> TestName:
        """The key that says which test this is."""
        return next(key for key in _TESTS if key in self._given)

    @cached_property
    def reach(self) -> Scope:
        """Its scope, stated or not."""
        return self.scope or "session"

    @cached_property
    def keeper(self) -> Scope | Literal["window"]:
        """What its memory lasts as long as. An agent's window runs on while the agent is idle."""
        return "window" if self.scope == "agent" and self.within is not None else self.reach

    @cached_property
    def fingerprint(self) -> str:
        """Names its memory: a hash of its id and test. A limit's number is left out, so a new limit keeps the count."""
        test = self.model_dump(exclude_none=True, exclude=_NO_PART_OF_THE_TEST) | {"scope": self.reach}
        # The order of a list of tools changes nothing.
        test |= {key: sorted(entries, key=repr) for key, entries in test.items() if isinstance(entries, list)}
        return hashlib.sha256(orjson.dumps([self.test, test], option=orjson.OPT_SORT_KEYS)).hexdigest()[:16]

    @cached_property
    def hears_user(self) -> bool:
        """Whether `from` names the user."""
        return any(origin.tool == USER for origin in self.from_ or ())

    @cached_property
    def compiled(self) -> CompiledTest:
        """Only a call that has succeeded has a `result`, so only `after` and `from` can read one."""
        helpers = _selectors("after", self.after, _WITH_RESULT) + _selectors("from", self.from_, _WITH_RESULT)
        with placed("message"):
            message = Template(self.message, BUILT_IN)
        with placed("remedy"):
            remedy = Template(self.remedy, BUILT_IN)
        with placed("sum"):
            amount = None if self.sum is None else Expression(self.sum, BUILT_IN).as_number()
        return CompiledTest(
            tools=_selectors("tools", self.tools),
            condition=_condition(("if",), self.if_),
            require=_condition(("require",), self.require),
            same=_expression(("same",), self.same),
            sum=amount,
            value=_expression(("value",), self.value),
            helpers=[helper for helper in helpers if not (self.hears_user and helper.tool == USER)],
            spoilers=_selectors("since", self.since) + _selectors("notAfter", self.not_after),
            message=message,
            remedy=remedy,
        )

    @cached_property
    def expressions(self) -> list[Expression]:
        """Every expression in it."""
        it = self.compiled
        found = [it.condition, it.require, it.same, it.sum, it.value, *it.message.expressions, *it.remedy.expressions]
        for selector in (*it.tools, *it.helpers, *it.spoilers):
            found += [selector.condition, selector.values]
        return [expression for expression in found if expression is not None]

    def _check_keys(self) -> None:
        for key, needed in _NEEDS.items():
            if key in self._given and needed not in self._given:
                raise PlacedError((key,), f"goes with {needed}; add {needed} to the rule")
        tests = [key for key in _TESTS if key in self._given]
        if not tests:
            raise ValueError(f"a rule needs a test; add one of {', '.join(_TESTS)}")
        if len(tests) > 1:
            raise PlacedError((tests[1],), f"a rule has one test, and this has {tests[0]} too; write two rules")
        for key in ("same", "within", "scope") if self.test == "require" else ():
            if key in self._given:
                raise PlacedError((key,), f"require looks at no earlier call; remove {key}")
        for index, origin in enumerate(self.from_ or ()):
            if origin.tool == USER and (origin.if_ is not None or origin.values is not None):
                raise PlacedError(("from", index), "user takes no if or values; write user alone")

    def _check_scope(self) -> None:
        if self.test == "atMost" and self.scope is None:
            raise PlacedError(("atMost",), "needs a scope to count in; add scope: session, agent, world or fleet")
        if self.test != "atMost" and self.scope == "fleet":
            raise PlacedError(("scope",), f"only atMost can span the fleet, not {self.test}; use scope: world")

    def _check_that_it_can_be_met(self) -> None:
        if self.within == 0:
            raise PlacedError(("within",), "a window of 0 holds no call; give one such as 10m, or remove within")
        if self.at_most is not None and self.sum is None:
            if self.at_most < 1:
                raise PlacedError(("atMost",), "can never be met, as the call itself counts; to ban it, require: false")
            if not self.at_most.is_integer():
                raise PlacedError(("atMost",), "counts calls, so it is a whole number; to limit a total, add sum")
        if self.after is None:
            return
        if self.if_ is None and self.else_ in ("block", "forbid") and _covers(self.tools, self.after):
            message = "can never be met, as the first such call needs an earlier one; name another tool, or add an if"
            raise PlacedError(("after",), message)
        if self.since is not None and _covers(self.since, self.after):
            message = "can never be met, as it covers every call in after; name only the tools that undo them"
            raise PlacedError(("since",), message)


def _covers(wider: Sequence[Calls], narrower: Sequence[Calls]) -> bool:
    """Whether every call that `narrower` selects is certainly selected by `wider`."""
    patterns = [calls.tool for calls in wider if calls.if_ is None]
    return all(any(wildcards.matches(pattern, calls.tool) for pattern in patterns) for calls in narrower)


def _expression(path: Path, source: str | None, variables: tuple[str, ...] = BUILT_IN) -> Expression | None:
    with placed(*path):
        return None if source is None else Expression(source, variables)


def _condition(path: Path, source: str | None, variables: tuple[str, ...] = BUILT_IN) -> Expression | None:
    with placed(*path):
        return None if source is None else Expression(source, variables).as_test()


def _selectors(key: str, entries: Sequence[Calls] | None, variables: tuple[str, ...] = BUILT_IN) -> list[Selector]:
    return [
        Selector(
            entry.tool,
            _condition((key, index, "if"), entry.if_, variables),
            _expression((key, index, "values"), entry.values if isinstance(entry, Origin) else None, variables),
        )
        for index, entry in enumerate(entries or ())
    ]


class Concern(NamedTuple):
    """A rule that names a tool, with those of its entries that match the tool's name."""

    rule: Rule
    tools: list[Selector]
    helpers: list[Selector]
    spoilers: list[Selector]
    always: bool
    """Whether the rule applies to every call of the tool."""


class RuleIndex:
    """Finds the rules that name a tool, so that a call pays for no others."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        self.by_fingerprint = {rule.fingerprint: rule for rule in rules}
        self.keepers = {rule.keeper for rule in rules}
        self.spans_fleet = "fleet" in self.keepers
        self.reads_clock = any(expression.uses("now") for rule in rules for expression in rule.expressions)
        self.concerns = lru_cache(maxsize=_INDEXED_NAMES)(self._concerns)

    def _concerns(self, name: str) -> list[Concern]:
        def matching(selectors: list[Selector]) -> list[Selector]:
            return [selector for selector in selectors if wildcards.matches(selector.tool, name)]

        found = []
        for rule in self._rules:
            tools = matching(rule.compiled.tools)
            always = rule.if_ is None and any(selector.condition is None for selector in tools)
            found.append(
                Concern(rule, tools, matching(rule.compiled.helpers), matching(rule.compiled.spoilers), always)
            )
        return [concern for concern in found if concern.tools or concern.helpers or concern.spoilers]
