"""Events as bytes: parsing, encoding and the digest."""

import hashlib
import re
from codecs import BOM_UTF8
from collections.abc import Iterable
from typing import Any, get_args

import orjson
from pydantic import ValidationError

from phigate.models import limits
from phigate.models.errors import EventError
from phigate.models.events import Action, Event, Step
from phigate.models.kinds import suggest
from phigate.models.problems import first_problem

EVENT_TYPES: dict[str, type[Event]] = {model.model_fields["type"].default: model for model in get_args(Event)}

_NOT_CONTENT = {"at", "sender", "deadline", "waitUntil", "traceparent", "signedAt", "signature"}
_CANONICAL = orjson.OPT_SORT_KEYS | orjson.OPT_UTC_Z
_STRING_FIELD = rb'"%s"\s{0,8}:\s{0,8}("(?:[^"\\]|\\.){1,1536}")'


class InvalidEvent(EventError):
    """Bytes that are no valid event, with what can still be recognised in them."""

    def __init__(self, reason: str, raw: bytes, data: Any = None) -> None:
        super().__init__(reason)
        self.world = _recognise("world", raw, data)
        self.id = _recognise("id", raw, data)
        self.session = _recognise("session", raw, data)
        self.is_action = (_recognise("type", raw, data) or "").strip().lower() in ("action", "plan")
        """Whether its sender waits for a decision."""


def _recognise(field: str, raw: bytes, data: Any) -> str | None:
    """A top-level name. Where the JSON did not parse, its first mention, so that the sender still gets a block."""
    value = data.get(field) if isinstance(data, dict) else None
    if data is None and (match := re.search(_STRING_FIELD % field.encode(), raw)):
        try:
            value = orjson.loads(match[1])
        except orjson.JSONDecodeError:
            return None
    return value if isinstance(value, str) and 0 < len(value) <= limits.NAME_LENGTH else None


def parse_event(raw: bytes) -> Event:
    """The event in a Kafka record or a line of a file. Raises InvalidEvent."""
    try:
        data = orjson.loads(raw.removeprefix(BOM_UTF8)) if len(raw) <= 8 * limits.EVENT_BYTES else None
    except orjson.JSONDecodeError as error:
        raise InvalidEvent(f"not valid JSON: {error.msg} at character {error.pos + 1}", raw) from None
    if len(raw) > limits.EVENT_BYTES:
        raise InvalidEvent(f"an event is at most {limits.EVENT_BYTES} bytes, and this has {len(raw)}", raw, data)
    if type(data) is not dict:
        raise InvalidEvent("an event is a JSON object", raw, [])
    name = data.get("type")
    model = EVENT_TYPES.get(name) if type(name) is str else None
    if model is None:
        model = EVENT_TYPES.get(name.lower()) if type(name) is str else None
        if model is None:
            hint = suggest(name, EVENT_TYPES) if type(name) is str else ""
            raise InvalidEvent(f"type: should be one of {', '.join(EVENT_TYPES)}{hint}", raw, data)
        data["type"] = data["type"].lower()
    try:
        event: Event = model.__pydantic_validator__.validate_python(data, by_name=False)
    except ValidationError as error:
        raise InvalidEvent(str(first_problem(error, data, model)), raw, data) from None
    return event


def event_data(event: Event, without: Iterable[str] = ()) -> dict[str, Any]:
    """The event as JSON data, without the fields that have their default value."""
    data: dict[str, Any] = event.__pydantic_serializer__.to_python(event, exclude_defaults=True)
    for field in data.keys() & without:  # pydantic's `exclude` is far slower
        del data[field]
    data["type"] = event.type
    if event.type == "action":
        _name_ops(data, event)
    elif event.type == "plan":
        for written, step in zip(data["steps"], event.steps, strict=True):
            _name_ops(written, step)
    return data


def _name_ops(data: dict[str, Any], call: Action | Step) -> None:
    """An effect's `op` is its class's default, and so was left out."""
    for written, effect in zip(data.get("effects", ()), call.effects, strict=True):
        written["op"] = effect.op


def encode_event(event: Event) -> bytes:
    """The bytes to send. Raises EventError for text that is not Unicode, or a key that is not a string."""
    try:
        return orjson.dumps(event_data(event), option=orjson.OPT_UTC_Z)
    except orjson.JSONEncodeError as error:
        raise EventError(f"the event is not JSON: {error}") from None


def content(event: Event) -> bytes:
    """The event in a form that key order, spelled-out defaults and the details of its delivery do not change."""
    return orjson.dumps(event_data(event, _NOT_CONTENT), option=_CANONICAL)


def digest_of(data: bytes) -> str:
    """The first 128 bits of SHA-256, in hex."""
    return hashlib.sha256(data).hexdigest()[:32]


def digest(event: Event) -> str:
    """The hash of an event's content, which its decision carries."""
    return digest_of(content(event))
