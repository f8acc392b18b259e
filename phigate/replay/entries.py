"""Reads a file of events, and gives each its time."""

import io
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import BinaryIO, NamedTuple

from phigate.models import limits
from phigate.models.events import Claim, Event
from phigate.models.wire import InvalidEvent, parse_event

Line = tuple[int, bytes]


class Entry(NamedTuple):
    """An event or what is wrong with it, with its line, its bytes and its time in the log."""

    line: int
    raw: bytes
    event: Event | InvalidEvent
    now: float
    ends_world: bool = False
    """No later entry names this world, so its memory can be freed."""


def numbered_lines(file: BinaryIO, longest: int) -> Iterator[Line]:
    """The lines that are not blank. One past `longest` is cut there, so that it cannot fill the memory."""
    # Bytes that are not UTF-8 pass through, so that they spoil only their own line.
    text = io.TextIOWrapper(file, encoding="utf-8-sig", errors="surrogateescape")
    try:
        for number, line in enumerate(iter(lambda: text.readline(longest + 1), ""), 1):
            rest = line
            while rest and not rest.endswith("\n"):
                rest = text.readline(longest)
            if not line.isspace():
                yield number, line.removesuffix("\n").encode(errors="surrogateescape")
    finally:
        if not file.closed:
            text.detach()


def parsed(raw: bytes) -> Event | InvalidEvent:
    """The event, or what is wrong with it."""
    try:
        return parse_event(raw)
    except InvalidEvent as error:
        return InvalidEvent(f"{error}{hint}", raw, {}) if (hint := layout_hint(raw)) else error.with_traceback(None)


def layout_hint(raw: bytes) -> str:
    """The end of the message for a bad line that is a remark, or begins an array or an object of many lines."""
    if raw.lstrip().startswith((b"#", b"//", b"```")):
        return "; the file can hold no comments or Markdown fences"
    opens = raw.strip() == b"{" or raw.lstrip().startswith(b"[")
    return "; write one object on each line, as `jq -c` does, with no array around them" if opens else ""


def read_events(file: BinaryIO, start: float | None = None) -> Iterator[Entry]:
    """A line with no `at` takes the time of the line before it, and leading ones `start` or the file's first time."""
    lines: Iterator[Line] = numbered_lines(file, 4 * limits.EVENT_BYTES)
    if start is None:
        start, read = _first_time(lines)
        lines = chain(read, lines)
    now = start
    for number, raw in lines:
        event = parsed(raw)
        if not isinstance(event, InvalidEvent) and event.at is not None:
            now = event.at.timestamp()
        yield Entry(number, raw, event, now)


def _first_time(lines: Iterable[Line]) -> tuple[float, list[Line]]:
    """The first `at`, and the lines read to find it. With none, the latest `observedAt`, so that claims have ages."""
    read, observed = [], 0.0
    for line in lines:
        read.append(line)
        if b'"at"' not in line[1] and b'"observedAt"' not in line[1]:
            continue
        event = parsed(line[1])
        if not isinstance(event, InvalidEvent) and event.at is not None:
            return event.at.timestamp(), read
        if isinstance(event, Claim) and event.observed_at is not None:
            observed = max(observed, event.observed_at.timestamp())
    return observed, read
