"""Declared attributes and their types, which turn a misspelling or a wrongly typed value into an error."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Annotated, Any, Literal

from phigate.models.fields import LowerCased

TypeName = Annotated[Literal["string", "number", "integer", "boolean", "list", "object", "any"], LowerCased]

_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "number": (int, float),
    "boolean": (bool,),
    "list": (list,),
    "object": (dict,),
}


def suggest(word: object, known: Iterable[str]) -> str:
    """A "did you mean" to end a message with, or nothing."""
    spellings = {name.lower(): name for name in known}
    close = get_close_matches(str(word)[:64].lower(), spellings, n=1)
    return f"; did you mean {spellings[close[0]]}?" if close else ""


def has_type(value: Any, declared: str) -> bool:
    """Whether a JSON value is of a declared type."""
    if declared == "integer":
        return type(value) is int or (type(value) is float and value.is_integer())
    return declared == "any" or type(value) in _TYPES[declared]


def wrong_type(declared: Mapping[str, str], attributes: Mapping[str, Any]) -> str | None:
    """The first attribute whose value is not of its declared type."""
    return next((name for name, value in attributes.items() if not has_type(value, declared.get(name, "any"))), None)


def require_declared(kind: str, declared: Mapping[str, str], names: Iterable[str]) -> None:
    """Raises ValueError for a name that is not an attribute of the kind."""
    for name in sorted(names):
        if name not in declared:
            raise ValueError(f"{kind} has no attribute {name} in kinds{suggest(name, declared)}")
