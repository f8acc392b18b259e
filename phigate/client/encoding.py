"""Python values into events. They are checked as the gate will check them, so a mistake is raised at its call."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import fields as dataclass_fields
from dataclasses import is_dataclass
from decimal import Decimal
from functools import cache
from typing import Any, NamedTuple

from pydantic import BaseModel
from pydantic.alias_generators import to_camel
from pydantic_core import to_jsonable_python

from phigate.models.errors import EventError
from phigate.models.events import Event
from phigate.models.wire import parse_event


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


def _plain(value: Any) -> Any:
    # pydantic writes a Decimal as text, which a rule could not compare with a number.
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterator):
        raise TypeError(f"reading a {type(value).__name__} would use it up")
    if isinstance(value, BaseModel):
        return value.model_dump()
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclass_fields(value)}
    return to_jsonable_python(value)


_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_plain)
_wire_name = cache(to_camel)
