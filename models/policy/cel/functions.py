"""The functions of a rule that run in Python: how they are called, what they give, and how large that can be."""

from collections.abc import Callable
from functools import cache
from pkgutil import resolve_name
from typing import Any, NamedTuple

Outline = type | list["Outline"] | dict[str, "Outline"]
"""The type of a result: of a single value, of a list's items, or of a record's fields."""

PATH_FIELDS: Outline = {"text": str, "name": str}
URL_FIELDS: Outline = {"scheme": str, "host": str, "port": int, "path": str}
_STATEMENT: Outline = {"kind": str, "tables": [str], "hasWhere": bool}
_COMMAND: Outline = {
    "name": str,
    "args": [str],
    "flags": [str],
    "values": [str],
    "words": [str],
    "cwd": str,
    "input": str,
}
_SCRIPT: Outline = {"commands": [_COMMAND], "reads": [str], "writes": [str], "deletes": [str], "opaque": bool}


class Function(NamedTuple):
    """A function that takes values of any type, checks them, and pays the meter for its own work."""

    location: str
    gives: Outline
    arguments: tuple[int, ...] = (1,)
    """How many it can take, a method's receiver included."""
    is_method: bool = False
    longest: Callable[[int], int] = lambda _: 0
    """The most bytes in any text of its result, given the weight of its arguments or, if measured, its text's bytes."""
    most: Callable[[int], int] = lambda given: given
    """The most items in any list of its result, likewise."""
    measured: bool = False
    """Whether its result is so often long and uneven that an estimate should call it and look."""


FUNCTIONS = {
    "path": Function("functions.paths:path", PATH_FIELDS, (1, 2, 3), longest=lambda given: given),
    "within": Function("functions.paths:within", bool, (2,), is_method=True),
    "matches": Function("functions.paths:matches", bool, (2,), is_method=True),
    "url": Function("functions.urls:url", URL_FIELDS, longest=lambda given: 3 * given + 1024),
    "hostWithin": Function("functions.urls:host_within", bool, (2,), is_method=True),
    "shell": Function("functions.shell:shell", _SCRIPT, longest=lambda given: 2 * given + 256, measured=True),
    "sql": Function("functions.sql:sql", {"statements": [_STATEMENT]}, (1, 2), longest=lambda _: 256, measured=True),
    "secrets": Function("functions.secrets:secrets", [str], longest=lambda _: 16, most=lambda _: 32),
    "sum": Function("cel.money:total", float, is_method=True),
}


@cache
def implementation(name: str) -> Callable[..., Any]:
    """Imports a function's parser, so that only a policy which uses it pays for that."""
    function: Callable[..., Any] = resolve_name(f"phigate.models.policy.{FUNCTIONS[name].location}")
    return function
