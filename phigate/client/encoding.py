"""Python values into events. They are checked as the gate will check them, so a mistake is raised at its call."""

import json
from functools import cache
from typing import Any, NamedTuple

from pydantic.alias_generators import to_camel

from phigate.models.errors import EventError
from phigate.models.events import Event, new_id
from phigate.models.wire import parse_event
from phigate.results import ToolResult
from phigate.results.plain import simpler

NULL = object()
"""A field whose value is null, where None would leave the field out."""


class Encoded(NamedTuple):
    """An event as the gate will read it, and the bytes that say it."""

    event: Event
    raw: bytes


def encode(kind: str, **fields: Any) -> Encoded:
    """The event of this type, less the fields that are None. Raises EventError."""
    data = {"type": kind} | {_wire_name(name): value for name, value in fields.items() if value is not None}
    try:
        raw = _ENCODER.encode(data).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise EventError(f"the {kind} is not JSON: {error}") from None
    return Encoded(parse_event(raw), raw)


def encode_outcome(world: str, action: str, ending: ToolResult) -> Encoded:
    fields = ending.fields() | {"ok": NULL if ending.ok is None else ending.ok}
    return encode("outcome", world=world, id=new_id(), action=action, **fields)


def _plain(value: Any) -> Any:
    return None if value is NULL else simpler(value)


_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_plain)
_wire_name = cache(to_camel)
