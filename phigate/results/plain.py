"""Python values into the JSON data that an event can carry, less the fields that it cannot.

A field is left out and never replaced, since a rule would take a stand-in for real. A list that lost an item would
have another length and other places, so the whole list is left out.
"""

import json
import sys
from collections.abc import Iterator, Mapping
from enum import Enum
from typing import Any

from phigate.models import limits

# The rest of an outcome event is a few names, each of which JSON may write with six bytes a character.
RESULT_BYTES = limits.EVENT_BYTES - 32 * limits.NAME_LENGTH
# Objects that refer to each other can stand for endlessly many values.
_VALUES = 1_000_000
_COMPACT = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))


class LeftOut(Exception):
    """An event cannot carry this value."""


def simpler(value: Any) -> Any:
    """One step from an object towards JSON data. Raises TypeError or ValueError if there is none."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterator | type):
        raise TypeError(f"a {type(value).__name__} cannot be read without running it")
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, list | tuple | set | frozenset):
        return list(value)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int(value)
    # pydantic writes a Decimal as text, which a rule could not compare with a number.
    if isinstance(value, float) or _is_instance(value, "decimal", "Decimal"):
        return float(value)
    if _is_instance(value, "pydantic", "BaseModel"):
        return value.model_dump()
    if _is_instance(value, "numpy", "generic") or _is_instance(value, "numpy", "ndarray"):
        return value.tolist()
    return _other(value)


def _is_instance(value: Any, module: str, name: str) -> bool:
    """Without importing the module: if nobody has, the value is none of its classes'."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def _other(value: Any) -> Any:
    from dataclasses import fields, is_dataclass

    from pydantic_core import to_jsonable_python

    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    return to_jsonable_python(value)


def opened(value: Any) -> Any:
    """The value as one of JSON's types, with its items as they are. Raises LeftOut."""
    if value is None or type(value) in (str, int, float, bool, dict, list):
        return value
    try:
        return opened(simpler(value))
    except Exception:  # an object's own serializer may raise anything
        raise LeftOut from None


class Copier:
    """Copies one result. `incomplete` then says whether a field was left out."""

    def __init__(self) -> None:
        self.incomplete = False
        self._values_left = _VALUES
        self._parents: list[int] = []

    def copy(self, value: Any) -> Any:
        """Raises LeftOut if nothing of it can be kept."""
        return self._fitted(self._plain(value), RESULT_BYTES)

    def _plain(self, original: Any) -> Any:
        self._values_left -= 1
        if self._values_left < 0 or id(original) in self._parents:
            raise LeftOut
        value = opened(original)
        if not isinstance(value, dict | list):
            return checked(value)
        if len(self._parents) > limits.NESTING:
            raise LeftOut
        self._parents.append(id(original))
        try:
            return self._plain_fields(value) if isinstance(value, dict) else [self._plain(item) for item in value]
        finally:
            self._parents.pop()

    def _plain_fields(self, fields: dict[Any, Any]) -> dict[str, Any]:
        kept = {}
        for key, value in fields.items():
            try:
                name = self._plain(key)
                kept[name if isinstance(name, str) else json.dumps(name)] = self._plain(value)
            except LeftOut:
                self.incomplete = True
        return kept

    def _fitted(self, data: Any, room: int) -> Any:
        """The data in `room` bytes, less its largest fields."""
        if _size(data) <= room:
            return data
        self.incomplete = True
        if isinstance(data, list) and data:
            return [self._fitted(item, (room - 1) // len(data) - 1) for item in data]
        if not isinstance(data, dict) or room < len("{}"):
            raise LeftOut
        kept, room = {}, room - len("{}")
        for name in sorted(data, key=lambda name: _size(data[name])):
            label = _size(name) + len(":,")
            try:
                kept[name] = self._fitted(data[name], room - label)
            except LeftOut:
                continue
            room -= label + _size(kept[name])
        return kept


def checked(value: str | int | float | None) -> Any:
    """A value that comes back the same from storage. Raises LeftOut."""
    if isinstance(value, float) and not abs(value) < 2.0**63:
        raise LeftOut
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        raise LeftOut
    if isinstance(value, str) and not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError:
            raise LeftOut from None
    return value


def _size(data: Any) -> int:
    return len(_COMPACT.encode(data).encode())
