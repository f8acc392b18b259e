"""The bytes of a record: its key is the JSON array `[world, kind, ...]`, and its value the array `[FORMAT, ...]`."""

from collections.abc import Iterator, Sequence
from typing import Any

import orjson

from phigate.models.errors import StateError
from phigate.scoring.state.store import Change

FORMAT = 2
EVERYTHING = b"[", b"\\"
"""The range of the core's keys. Whoever writes the store may keep records of its own outside it."""

Row = tuple[Sequence[Any], Sequence[Any] | None]
"""A record's key and value as arrays. The value is None if the record is gone."""

_READABLE = tuple(b"[%d%b" % (number, end) for number in range(1, FORMAT + 1) for end in (b",", b"]"))
_ROWS_PER_CALL = 256
_CUT = orjson.Fragment(b"\n")
"""Compact JSON never holds a newline, so one can mark where to cut."""


def encode(rows: Sequence[Row]) -> Iterator[Change]:
    """Each result of orjson holds a buffer of 4 KB or more. So many rows are written in one call, then cut apart."""
    for start in range(0, len(rows), _ROWS_PER_CALL):
        parts: list[Any] = []
        for key, value in rows[start : start + _ROWS_PER_CALL]:
            parts += (_CUT, key, _CUT, value)
        pieces = orjson.dumps(parts)[3:-1].split(b",\n,")
        yield from zip(pieces[::2], [None if value == b"null" else value for value in pieces[1::2]], strict=True)


def fields_of(value: bytes) -> list[Any]:
    """What a value holds after its format."""
    require_readable(value)
    fields: list[Any] = orjson.loads(value)
    del fields[0]
    return fields


def require_readable(value: bytes) -> None:
    """Raises StateError for a record of a format that this release does not know."""
    if not value.startswith(_READABLE):
        found = value[1:12].partition(b",")[0].decode(errors="replace")
        raise StateError(f"stored state has format {found}, and this release reads up to {FORMAT}; upgrade phigate")


def span(*prefix: Any) -> tuple[bytes, bytes]:
    """The range of the keys that begin with these parts, the key of just these parts included."""
    start = orjson.dumps(prefix)[:-1]
    # What follows is `,` or `]`. Only a number can go on in another way, so a prefix that ends in one is left open.
    return (start + b",", start + b"-") if type(prefix[-1]) is int else (start, start + b"^")


def ordered(number: float) -> str:
    """A count or a time of 0 or more, as a key part that sorts as its whole number does."""
    return f"{int(number):012x}"


def to_bytes(data: Any) -> bytes:
    """JSON in a bytes object of its own size."""
    return bytes(memoryview(orjson.dumps(data)))
