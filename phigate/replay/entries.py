"""The events of a file, each with its time."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from phigate.models.errors import InputError
from phigate.models.events import Claim, Event
from phigate.models.fields import LogTime
from phigate.models.wire import InvalidEvent, parse_event
from phigate.replay.documents import JsonText

_TIME = TypeAdapter(LogTime)


class Entry(NamedTuple):
    """An event or what is wrong with it, with its line, its bytes and its time in the log."""

    line: int
    raw: bytes
    event: Event | InvalidEvent
    now: float
    ends_world: bool = False
    """No later entry names this world, so its memory can be freed."""


def parsed(raw: bytes) -> Event | InvalidEvent:
    """The event, or what is wrong with it."""
    try:
        return parse_event(raw)
    except InvalidEvent as error:
        return error.with_traceback(None)


def seconds_of(moment: Any) -> float | None:
    """A time as text, or as seconds since 1970. Raises InputError."""
    try:
        return None if moment is None else _TIME.validate_python(moment).timestamp()
    except ValidationError:
        raise InputError(f"{moment!r:.40} is not a time such as 2026-01-05T10:00:00Z") from None


def event_entries(documents: Iterator[JsonText], start: float | None) -> Iterator[Entry]:
    """An event with no `at` takes the time of the one before it, and leading ones `start` or the file's first time."""
    if start is None:
        start, read = _first_time(documents)
        documents = chain(read, documents)
    now = start
    for document in documents:
        event = parsed(document.raw)
        if not isinstance(event, InvalidEvent):
            now = now if event.at is None else event.at.timestamp()
        elif document.hint:
            event = InvalidEvent(f"{event}{document.hint}", document.raw, {})
        yield Entry(document.line, document.raw, event, now)


def _first_time(documents: Iterable[JsonText]) -> tuple[float, list[JsonText]]:
    """The first `at`, and what was read to find it. With none, the latest `observedAt`, so that claims have ages."""
    read, observed = [], 0.0
    for document in documents:
        read.append(document)
        if b'"at"' not in document.raw and b'"observedAt"' not in document.raw:
            continue
        event = parsed(document.raw)
        if not isinstance(event, InvalidEvent) and event.at is not None:
            return event.at.timestamp(), read
        if isinstance(event, Claim) and event.observed_at is not None:
            observed = max(observed, event.observed_at.timestamp())
    return observed, read
