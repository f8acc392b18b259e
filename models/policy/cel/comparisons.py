"""Answers the commonest rules, such as `self.status == "active" && self.load > 0.9`, without a call into CEL.

Such a call costs ten times what the comparison does. This only ever answers where CEL would give the same boolean: any
other rule, and any value that is missing or of an unexpected type, is left to CEL.
"""

import operator
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

_OPERATORS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_FLAG = re.compile(r"\s*(!?)self\.(\w+)\s*", re.ASCII)
_NUMBER = re.compile(r"\s*self\.(\w+)\s*([=!<>]=|[<>])\s*(-?(?:0|[1-9]\d{0,8})(?:\.\d{1,9})?)\s*", re.ASCII)
_TEXT = re.compile(r"""\s*self\.(\w+)\s*([=!]=)\s*(["'])([\w .:/@-]*)\3\s*""", re.ASCII)


class Comparison(NamedTuple):
    """`compare(self.attribute, literal)`, for a value of one of `types`."""

    attribute: str
    types: tuple[type, ...]
    compare: Callable[[Any, Any], bool]
    literal: Any


def comparisons_in(source: str) -> list[Comparison] | None:
    """The parts of a valid CEL rule that is only simple comparisons joined by `&&`; None for any other."""
    parts = []
    for part in source.split("&&"):
        if match := _FLAG.fullmatch(part):
            parts.append(Comparison(match[2], (bool,), operator.is_, not match[1]))
        elif match := _NUMBER.fullmatch(part):
            parts.append(Comparison(match[1], (float, int), _OPERATORS[match[2]], float(match[3])))
        elif match := _TEXT.fullmatch(part):
            parts.append(Comparison(match[1], (str,), _OPERATORS[match[2]], match[4]))
        else:
            return None
    return parts


def all_hold(comparisons: list[Comparison], values: Mapping[str, Any]) -> bool | None:
    """Whether every comparison holds; None if CEL must decide."""
    holds = True
    for attribute, types, compare, literal in comparisons:
        value = values.get(attribute)
        if type(value) not in types or (type(value) is str and "\0" in value):
            return None
        holds = holds and compare(value, literal)
    return holds
