"""Finds what would fail at every call: a bad pattern, duration or time, and a field that a function does not give."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from phigate.models.kinds import suggest
from phigate.models.policy.cel.expressions import EvalError, Expression
from phigate.models.policy.cel.functions import FUNCTIONS, PATH_FIELDS, URL_FIELDS, Outline
from phigate.models.policy.cel.syntax import (
    CHOICE,
    IN,
    INDEX,
    OPTIONAL_INDEX,
    ListOf,
    Literal,
    Loop,
    Name,
    Node,
    Operation,
    Select,
    children,
    selection,
    walk,
)

_REGEX, _GLOB = '"".matches(x)', 'path("a").matches(x)'
_TRIALS = {
    **{(name, 0): f"{name}(x)" for name in ("duration", "timestamp", "int", "uint", "double", "bool", "url", "path")},
    **{(f"get{part}", 1): f"timestamp(0).get{part}(x)" for part in ("FullYear", "Month", "Date", "Hours", "Minutes")},
    **{(f"getDayOf{part}", 1): f"timestamp(0).getDayOf{part}(x)" for part in ("Week", "Month", "Year")},
    ("path", 1): 'path("a", x)',
    ("within", 1): "path(x)",
    ("hostWithin", 1): 'url("http://a").hostWithin(x)',
    ("sql", 1): 'sql("SELECT 1", x)',
    ("_/_", 1): "1 / x",
    ("_%_", 1): "1 % x",
}
"""By function and argument: a call that fails if no call with that argument can succeed."""
_RECEIVERS: dict[str, tuple[str, tuple[Outline, ...]]] = {
    "within": ("path(p)", (PATH_FIELDS, str)),
    "matches": ("text or path(p)", (PATH_FIELDS, str)),
    "hostWithin": ("url(u)", (URL_FIELDS,)),
}
"""What each method is called on, in words and as outlines."""
_ADVICE = {
    "duration": 'write it in h, m or s, as in "90s", "1h30m" or, for a week, "168h"',
    "timestamp": 'write it as "2030-01-31T09:00:00Z"',
    "get": 'name a zone such as "Europe/Paris" or "+01:00"',
}


class _Constant(NamedTuple):
    """A value that is known at load to be one of these."""

    values: list[Any]


class _Part(NamedTuple):
    """A part of what one of phigate's functions gives, and the name of the function or field that gives it."""

    outline: Outline
    name: str
    owner: str = ""
    """For a field, the name of what it is a field of."""


_Fact = _Constant | _Part | None


class LiteralCheck:
    """Checks the expressions of one tool, rule or constraint."""

    def __init__(self, constants: dict[str, Any], expressions: list[Expression], let: Mapping[str, Expression]) -> None:
        nodes = (node for expression in expressions for node in walk(expression.program.tree))
        self._has_paths = any(isinstance(node, Operation) and node.function == "path" for node in nodes)
        self._problems: list[tuple[str, bool]] = []
        self._names: dict[str, _Fact] = {"constants": _Constant([constants])}
        for name, expression in let.items():
            self._names[name] = self._fact(expression.program.tree, self._names)

    def problems_in(self, expression: Expression) -> list[tuple[str, bool]]:
        """Each problem, and whether it is an error."""
        self._problems = []
        self._fact(expression.program.tree, self._names)
        return self._problems

    def _fact(self, node: Node, names: dict[str, _Fact]) -> _Fact:
        """What is known of a node's value."""
        if selected := selection(node):
            return self._field(self._fact(selected[0], names), selected[1], is_required=_requires(node))
        match node:
            case Literal(value):
                return _Constant([value])
            case Name(name):
                return names.get(name)
            case Select(operand, key):
                self._field(self._fact(operand, names), key, is_required=False)
                return None
            case Loop():
                over, start = self._fact(node.range, names), self._fact(node.start, names)
                if node.is_binding:
                    return self._fact(node.result, names | {node.accumulator: start})
                self._fact(node.step, names | {node.accumulator: None, node.variable: _item(over)})
                return over if _filters(node) else None
        facts = [self._fact(child, names) for child in children(node)]
        if isinstance(node, ListOf):
            constants = [fact.values for fact in facts if isinstance(fact, _Constant)]
            return _Constant([[value for values in constants for value in values]])
        return self._result(node, facts) if isinstance(node, Operation) else None

    def _field(self, owner: _Fact, key: str, *, is_required: bool) -> _Fact:
        if isinstance(owner, _Constant):
            maps = [value for value in owner.values if isinstance(value, dict)]
            if maps and is_required and not any(key in value for value in maps):
                self._problems.append((f"the constant has no key {key}{suggest(key, maps[0])}", False))
            return _Constant([value[key] for value in maps if key in value])
        if isinstance(owner, _Part):
            if isinstance(owner.outline, dict) and key in owner.outline:
                return _Part(owner.outline[key], key, owner.name)
            if isinstance(owner.outline, list):
                advice = f"; it is a list, so write {owner.name}.exists(x, ...)"
            else:
                fields = list(owner.outline) if isinstance(owner.outline, dict) else []
                advice = suggest(key, fields) or f"; it has {', '.join(fields) or 'none'}"
            self._problems.append((f"{owner.name} has no field {key}{advice}", True))
        return None

    def _result(self, call: Operation, facts: list[_Fact]) -> _Fact:
        for place, fact in enumerate(facts):
            for value in fact.values[:1000] if isinstance(fact, _Constant) else ():
                self._try(call, place, value, facts[0])
        if call.function in _RECEIVERS and isinstance(receiver := facts[0], _Part):
            wanted, outlines = _RECEIVERS[call.function]
            if receiver.outline not in outlines:
                self._problems.append((f"{receiver.name} has no {call.function}(); call it on {wanted}", True))
        if call.function in ("_==_", "_!=_", IN):
            left, right = facts[0], _item(facts[1]) if call.function == IN else facts[1]
            self._problems += [*_impossible(left, right), *_impossible(right, left)]
        if call.function in FUNCTIONS:
            return _Part(FUNCTIONS[call.function].gives, f"{call.function}()")
        if call.function in (INDEX, OPTIONAL_INDEX):
            return _item(facts[0]) if isinstance(facts[0], _Part) else None
        return facts[1] if call.function == CHOICE and facts[1] == facts[2] else None

    def _try(self, call: Operation, place: int, value: Any, receiver: _Fact) -> None:
        trials = [_TRIALS[call.function, place]] if (call.function, place) in _TRIALS else []
        if (call.function, place) == ("matches", 1):
            is_path = isinstance(receiver, _Part) and receiver.outline == PATH_FIELDS
            may_be_path = self._has_paths and receiver is None and not selection(call.args[0])
            trials = [_GLOB] if is_path else [_REGEX, _GLOB] if may_be_path else [_REGEX]
        elif call.function in ("_/_", "_%_") and type(value) is not int:
            return
        results = [Expression(trial, ("x",)).value({"x": value}) for trial in trials]
        if results and all(isinstance(result, EvalError) for result in results):
            advice = (
                _pattern_advice(str(value))
                if trials[0] == _REGEX
                else _ADVICE.get(re.sub("^get.*", "get", call.function))
            )
            problem = f"{value!r:.60} can never work in {call.function.strip('_')}: {results[0].message}"
            self._problems.append((problem + (f"; {advice}" if advice else ""), True))


def _requires(node: Node) -> bool:
    return isinstance(node, Select) or (isinstance(node, Operation) and node.function == INDEX)


def _filters(loop: Loop) -> bool:
    match loop.step:
        case Operation(_, (_, Operation("_+_", (_, ListOf((Name(loop.variable),)))), _)):
            return True
    return False


def _item(fact: _Fact) -> _Fact:
    if isinstance(fact, _Constant):
        return _Constant([item for value in fact.values if isinstance(value, list | dict) for item in value])
    if isinstance(fact, _Part) and isinstance(fact.outline, list):
        return fact._replace(outline=fact.outline[0])
    return None


def _pattern_advice(pattern: str) -> str:
    if re.search(r"\(\?<?[=!]", pattern):
        return 'RE2 has no look-ahead or look-behind, so negate a plain pattern, as in !text.matches("^private/")'
    if pattern.startswith("*") or "**" in pattern:
        return "for a glob, write path(p).matches(...)"
    return "patterns are RE2, where \\ makes a sign such as ( or + plain"


def _impossible(part: _Fact, constant: _Fact) -> Iterator[tuple[str, bool]]:
    """What a field is compared with, and can never be. CEL finds such values unequal, and reports no error."""
    if not (isinstance(part, _Part) and isinstance(constant, _Constant)):
        return
    values = [value for value in constant.values if value is not None]
    if values and not any(_fits(value, part.outline) for value in values):
        yield f"{part.name} is never equal to {values[0]!r:.60}; {_how_to_compare(part)}", True
    elif spelling := _SPELLINGS.get((part.owner, part.name)):
        for value in values:
            if type(value) is str and (advice := spelling(value)):
                yield f"{part.name} never holds {value!r:.60}{advice}", part.name != "args"


def _fits(value: Any, outline: Outline) -> bool:
    if outline in (int, float):
        return type(value) in (int, float)
    return type(value) is (outline if isinstance(outline, type) else type(outline))


def _how_to_compare(part: _Part) -> str:
    if isinstance(part.outline, list):
        return f"it is a list, so use in, or {part.name}.exists(x, ...)"
    if isinstance(part.outline, dict):
        return f"compare one of the fields {', '.join(part.outline)}"
    return "it is " + {str: "text", bool: "true or false"}.get(part.outline, "a number")


def _among(value: str, known: tuple[str, ...]) -> str:
    return "" if value in known else suggest(value, known) or f"; it is one of {', '.join(known)}"


def _statement_kind(value: str) -> str:
    from phigate.models.policy.functions.sql import KINDS

    return _among(value, KINDS)


def _secret_kind(value: str) -> str:
    from phigate.models.policy.functions.secrets import KINDS

    return _among(value, KINDS)


def _command_name(value: str) -> str:
    program, _, rest = value.strip().partition(" ")
    name = program.rpartition("/")[2]
    return "" if name == value else f"; did you mean {name}?" + (" What follows it is in args and flags" * bool(rest))


def _option(value: str) -> str:
    return "" if value.startswith("-") else f"; did you mean {'-' * min(2, len(value))}{value}?"


def _lower_case(value: str) -> str:
    return "" if value == value.lower() else f"; did you mean {value.lower()}?"


_SPELLINGS: dict[tuple[str, str], Callable[[str], str]] = {
    ("statements", "kind"): _statement_kind,
    ("statements", "tables"): _lower_case,
    ("", "secrets()"): _secret_kind,
    ("commands", "name"): _command_name,
    ("commands", "flags"): _option,
    ("commands", "args"): lambda value: "; options are in flags" if re.match(r"--?\w", value) else "",
    ("url()", "scheme"): _lower_case,
    ("url()", "host"): _lower_case,
}
"""For each field, by its owner and its name, what to say of text that it cannot hold."""
