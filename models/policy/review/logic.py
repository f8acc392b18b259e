"""Reads a test as logic over comparisons: whether it can be both true and false, and what a missing attribute does."""

import math
import operator
from collections.abc import Callable, Iterator
from itertools import pairwise, product
from typing import Any

from phigate.models.policy.cel.expressions import Expression
from phigate.models.policy.cel.syntax import (
    AND,
    IN,
    NOT,
    OR,
    ListOf,
    Literal,
    Name,
    Node,
    Operation,
    Select,
    selection,
    walk,
)

_ORDERINGS = {"_<_": operator.lt, "_<=_": operator.le, "_>_": operator.gt, "_>=_": operator.ge}
_JOINS: dict[str, Callable[[Iterator[bool]], bool]] = {AND: all, OR: any, NOT: lambda one: not all(one)}
_MOST_TRIED = 4096

Choice = dict[str, Any]
"""A value for each subject: the part of a comparison that is no literal, or else a whole test."""


def outcomes(expression: Expression) -> set[bool]:
    """The answers that it can give. Both, if that is not clear, or if it is a plain `true` or `false`."""
    if not expression.program.reads and not isinstance(expression.program.tree, Literal):
        return {answer} if isinstance(answer := expression.test({}), bool) else {True, False}
    subjects: dict[str, list[Any]] = {}
    ordered: set[str] = set()

    def compiled(node: Node) -> Callable[[Choice], bool]:
        match node:
            case Literal(bool(value)):
                return lambda _: value
            case Operation(function, args) if function in _JOINS:
                parts, join = list(map(compiled, args)), _JOINS[function]
                return lambda choice: join(part(choice) for part in parts)
        subject, literals, holds = _comparison(node)
        subjects.setdefault(key := repr(subject), []).extend(literals)
        if isinstance(node, Operation) and node.function in _ORDERINGS and subject is not node:
            ordered.add(key)
        return lambda choice: holds(choice[key])

    test = compiled(expression.program.tree)
    candidates = [_candidates(literals, key in ordered) for key, literals in subjects.items()]
    if not subjects or math.prod(map(len, candidates)) > _MOST_TRIED:
        return {True, False}
    return {test(dict(zip(subjects, values, strict=True))) for values in product(*candidates)}


def _comparison(node: Node) -> tuple[Node, list[Any], Callable[[Any], bool]]:
    """Its subject, the literals that the subject is held against, and its answer for a value of the subject."""
    match node:
        case Operation(function, (subject, Literal(literal)) | (Literal(literal), subject)) if function != IN:
            if function in ("_==_", "_!=_"):
                return subject, [literal], lambda value: _same(value, literal) == (function == "_==_")
            if function in _ORDERINGS and _is_number(literal):
                order = 1 if node.args[0] is subject else -1
                return subject, [literal], lambda v: _is_number(v) and _ORDERINGS[function](*(v, literal)[::order])
        case Operation(function, (subject, ListOf(items))) if function == IN:
            literals = [item.value for item in items if isinstance(item, Literal)]
            if len(literals) == len(items):
                return subject, literals, lambda value: any(_same(value, literal) for literal in literals)
    return node, [True], lambda value: value is True


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _same(one: Any, other: Any) -> bool:
    return bool(one == other) and _is_number(one) == _is_number(other)


def _candidates(literals: list[Any], is_ordered: bool) -> list[Any]:
    """One value from each range that the literals tell apart."""
    numbers = sorted(filter(_is_number, literals))
    between = [(low + high) / 2 for low, high in pairwise(numbers)]
    others = [-math.inf, *between, math.inf] if is_ordered else [object()]
    return [*{repr(literal): literal for literal in literals}.values(), *others]


def allow_list_in(never: Expression) -> str | None:
    """An attribute whose every value but a few is forbidden, although an entity may simply leave it out."""
    tree = never.program.tree
    tested = {node.field for node in walk(tree) if isinstance(node, Select) and node.test_only}
    tested |= {node.args[0].value for node in walk(tree) if _asks_for_key(node)}  # type: ignore[union-attr]
    return next((name for name in _negated(tree, False) if name not in tested), None)


def _asks_for_key(node: Node) -> bool:
    match node:
        case Operation(function, (Literal(), Name("self"))):
            return function == IN
    return False


def _negated(node: Node, under_not: bool) -> Iterator[str]:
    """The attributes that are forbidden to fail a test of their value, such as `==`, `in` or `startsWith`."""
    match node:
        case Operation(function, args) if function in (AND, OR, NOT):
            for arg in args:
                yield from _negated(arg, under_not != (function == NOT))
        case Operation("_==_" | "_!=_" as function, (subject, Literal(bool(value)))):
            yield from _negated(subject, under_not != (value != (function == "_==_")))
        case Operation("_==_" | "_!=_" as function, (left, right)) if under_not != (function == "_!=_"):
            names = [name for side in (left, right) if (name := _attribute(side))]
            is_blank = any(isinstance(side, Literal) and not side.value for side in (left, right))
            yield from names if len(names) == 1 and not is_blank else ()
        case Operation(function, (subject, _)) if under_not and function in (IN, "startsWith", "endsWith", "matches"):
            yield from filter(None, [_attribute(subject)])
        case _ if under_not:
            yield from filter(None, [_attribute(node)])


def _attribute(node: Node) -> str | None:
    match selection(node):
        case (Name("self"), str(name)):
            return name
    return None
