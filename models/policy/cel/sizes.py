"""Upper bounds on the size of values: of those that an expression is given, and of those that it can make."""

from collections.abc import Sequence
from typing import Any

import orjson

from phigate.models.policy.cel.meter import current_meter

VALUE = 100
"""The weight of a value, beside 1 for each byte of its text."""
INTO_CEL, OUT_OF_CEL = 3, 16
"""The price of moving a value between Python and the library, for each unit of its weight."""
LARGEST_RANGE = 1_000_000
"""The library's own limit on `lists.range`, which is the one function whose size depends on a number."""

ANY_VALUE, MEMBER = 0, 1
Part = str | int
"""A key; or ANY_VALUE, for whatever an index gives; or MEMBER, for what a loop gives: items of lists, keys of maps."""

_MEASURING = 300


def as_bytes(value: Any) -> bytes:
    """A value as JSON, or close enough to tell its size."""
    return orjson.dumps(value, default=str, option=orjson.OPT_NON_STR_KEYS)


def weight_of(value: Any, json: bytes) -> int:
    """The work of one pass over a value. Each value inside it follows a comma, a colon or a bracket."""
    if type(value) is not dict and type(value) is not list:
        return VALUE + len(json)
    marks = json
    if len(json) > 1024:  # long enough for the commas inside its strings to matter
        marks = b"".join(json.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"')[::2])
    return len(json) + VALUE * (1 + len(marks) - len(marks.translate(None, b",:[{")))


class Size:
    """A bound on a value's entries, bytes of text, weight, and magnitude as an integer."""

    __slots__ = ("_parts", "_within", "chars", "count", "magnitude", "weight")

    def __init__(
        self, count: int, chars: int, weight: int, within: Sequence["Size"] = (), magnitude: int = LARGEST_RANGE
    ) -> None:
        """`within` bounds the values inside it. With none given, the bound holds for those too."""
        self.count, self.chars, self.weight, self.magnitude = count, chars, weight, magnitude
        self._within = within
        self._parts: dict[Part, Size] = {}

    def part(self, key: Part = ANY_VALUE) -> "Size":
        """A bound on a value inside this one."""
        if key not in self._parts:
            self._parts[key] = self._part(key)
        return self._parts[key]

    def _part(self, key: Part) -> "Size":
        return either(*self._within) if self._within else self


class Either(Size):
    """A bound on a value that has one of several bounds."""

    __slots__ = ()

    def _part(self, key: Part) -> Size:
        return either(*(size.part(key) for size in self._within))


class Fields(Size):
    """A bound on a map whose keys are known, with one more entry that may hold a copy of a field."""

    __slots__ = ()

    def __init__(self, fields: dict[str, Size]) -> None:
        parts = [*fields.values(), text(max(size.chars for size in fields.values())), *map(text, map(len, fields))]
        super().__init__(len(fields) + 1, 0, VALUE + sum(part.weight for part in parts), parts)
        self._parts.update(fields.items())


class Measured(Size):
    """A bound on a value that is known to be one of `values`. What lies inside them is measured only if it is used."""

    __slots__ = ("values",)

    def __init__(self, values: list[Any], *, paid: bool = False) -> None:
        current_meter().charge(0 if paid else _MEASURING * len(values))
        count, chars, weight, magnitude = 0, 0, VALUE, 0
        for value in values:
            if (kind := type(value)) is str:
                chars = max(chars, len(value) if value.isascii() else len(value.encode()))
            elif kind is list or kind is dict:
                current_meter().charge(5 * _MEASURING + 4 * len(json := as_bytes(value)))
                count, weight = max(count, len(value)), max(weight, weight_of(value, json))
            elif kind is int:
                magnitude = max(magnitude, abs(value))
            elif kind is bytes:
                chars = max(chars, len(value))
        super().__init__(count, chars, max(weight, VALUE + chars), (), magnitude)
        self.values = values

    def _part(self, key: Part) -> Size:
        if not self.count:
            return scalar(0)
        current_meter().charge(_MEASURING * len(self.values))
        maps = [value for value in self.values if type(value) is dict]
        if isinstance(key, str):
            return Measured([value[key] for value in maps if key in value])
        items = [item for value in self.values if type(value) is list for item in value]
        return Measured(items + [item for value in maps for item in (value if key == MEMBER else value.values())])


def scalar(magnitude: int = LARGEST_RANGE) -> Size:
    """A bound on a number, a boolean or a time."""
    return Size(0, 0, VALUE, (), magnitude)


def text(chars: int) -> Size:
    """A bound on a string or bytes."""
    return Size(0, chars, VALUE + chars)


def either(*sizes: Size) -> Size:
    """The bound that holds for each of these."""
    sizes = tuple(dict.fromkeys(sizes))
    if len(sizes) <= 1:
        return sizes[0] if sizes else scalar(0)
    count, chars = max(size.count for size in sizes), max(size.chars for size in sizes)
    return Either(count, chars, max(size.weight for size in sizes), sizes, max(size.magnitude for size in sizes))
