"""Values on their way out of a CEL expression: into another expression, or into an event."""

from datetime import datetime, timedelta
from typing import Any

PATH = 0
"""The key under which the result of `path()` holds its text. JSON has no such key, so no argument passes for one."""


def is_path(value: Any) -> bool:
    """Whether a value is the result of `path()`."""
    return type(value) is dict and PATH in value and value.keys() == {PATH, "text", "name"}


def as_variable(value: Any) -> Any:
    """The library gives times as Python's types, but takes them only as protobuf's, which is slow to import."""
    if isinstance(value, datetime):
        from google.protobuf.timestamp_pb2 import Timestamp

        moment = Timestamp()
        moment.FromDatetime(value)
        return moment
    if isinstance(value, timedelta):
        from google.protobuf.duration_pb2 import Duration

        span = Duration()
        span.FromTimedelta(value)
        return span
    if isinstance(value, dict):
        return {key: as_variable(item) for key, item in value.items()}
    return [as_variable(item) for item in value] if isinstance(value, list) else value


def as_json(value: Any) -> Any:
    """A time or a path becomes text, and a duration seconds. Keys are sorted, since CEL's order differs by process."""
    if isinstance(value, datetime):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, timedelta):
        return value.total_seconds()
    if is_path(value):
        return value[PATH]
    if isinstance(value, dict):
        return {key: as_json(value[key]) for key in sorted(value, key=str)}
    return [as_json(item) for item in value] if isinstance(value, list) else value
