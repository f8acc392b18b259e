"""Equality of JSON values: 1 equals 1.0, and neither equals true."""

from collections.abc import Hashable
from hashlib import sha256
from typing import Any

import orjson

Values = dict[str, Any]
"""An entity's working values by attribute. An entity with none does not exist."""


def canonical(value: Any) -> Hashable:
    """A key that two values share exactly when they are the same."""
    kind = type(value)
    if kind is bool:
        return (bool, value)
    if kind is list:
        return (list, *map(canonical, value))
    if kind is dict:
        return frozenset((key, canonical(item)) for key, item in value.items())
    return value  # type: ignore[no-any-return]


def fingerprint(value: Any) -> Hashable:
    """As `canonical`, but small and quick to compare however large the value is."""
    if type(value) is list or type(value) is dict:
        return sha256(orjson.dumps(_with_whole_numbers(value), option=orjson.OPT_SORT_KEYS)).digest()
    return canonical(value)


def _with_whole_numbers(value: Any) -> Any:
    kind = type(value)
    if kind is list:
        return [_with_whole_numbers(item) for item in value]
    if kind is dict:
        return {key: _with_whole_numbers(item) for key, item in value.items()}
    return int(value) if kind is float and value.is_integer() and -(2**63) <= value < 2**64 else value


def group_key(value: Any) -> Hashable:
    """As `canonical`, but a number is its text: 7, 7.0 and "7" name one entity, so they are one group."""
    kind = type(value)
    if kind is int or kind is float:
        return str(int(value) if kind is float and value.is_integer() else value)
    return canonical(value)


def same(a: Any, b: Any) -> bool:
    """Whether two values are equal as JSON."""
    return a == b and (type(a) is str or identical(a, b) or canonical(a) == canonical(b))


def identical(a: Any, b: Any) -> bool:
    """True only if no rule could tell two values apart, as integer division does 1 and 1.0."""
    kind = type(a)
    return (
        kind is type(b) and a == b and ((kind is not list and kind is not dict) or orjson.dumps(a) == orjson.dumps(b))
    )


def shown(value: Any) -> str:
    """A value as a message quotes it."""
    text = orjson.dumps(value).decode()
    return text if len(text) <= 80 else text[:79] + "…"
