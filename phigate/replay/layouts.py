"""Tells what a file holds, and turns it into entries. A tool call is either decided or reported, never passed over."""

from collections.abc import Iterable, Iterator
from itertools import chain, count, islice
from typing import Any, Literal

from phigate.hook.fitting import encoded
from phigate.models.errors import InputError
from phigate.models.wire import EVENT_TYPES, InvalidEvent
from phigate.replay import spans
from phigate.replay.documents import JsonText
from phigate.replay.entries import Entry, event_entries, parsed
from phigate.replay.messages import KNOWN_LAYOUTS, UNREAD_CALL, is_message, read_message, shows_a_call
from phigate.replay.runs import Answered, Called, Conversation, Turn
from phigate.replay.transcripts import CodingSession, is_transcript_line

Holding = Literal["events", "runs"]

_UNKNOWN = f"not a layout that replay knows; it knows {KNOWN_LAYOUTS}"
_DOCUMENTS_TRIED = 1000
# In the order of a conversation. A log of API calls keeps a request beside its response.
_HOLDERS = ("request", "body", "messages", "items", "input", "output", "choices", "message", "response")


def read_log(
    documents: Iterator[JsonText], start: float | None = None, holds: Holding | None = None
) -> Iterator[Entry]:
    """The entries of a file of events or of runs. The first document that is either says which, unless `holds` does."""
    if holds is None:
        read = []
        for document in islice(documents, _DOCUMENTS_TRIED):
            read.append(document)
            if (holds := holding(document)) is not None:
                break
        if read and holds is None:
            return iter([_unknown(read[0])])
        documents = chain(read, documents)
    return _run_entries(documents, start or 0.0) if holds == "runs" else event_entries(documents, start)


def run_events(run: Any, *, messages: bool = False) -> list[dict[str, Any]]:
    """The actions and outcomes of one run, as JSON data that can be sent to any gate. Raises InputError.

    With `messages`, what the user said is among them.
    """
    whole = _whole_run(run, 1)
    return [event for _, event in whole.events(whole.name or "run") if messages or event["type"] != "message"]


def holding(document: JsonText) -> Holding | None:
    """Whether a document is an event or part of a run, or None if it is neither."""
    try:
        value = document.load()
    except InputError:
        return "events" if InvalidEvent("", document.raw).world else None
    if isinstance(value, dict) and "world" in value and "messages" not in value:
        return "events"
    try:
        if is_transcript_line(value) or spans.has_spans(value) or _is_run(value):
            return "runs"
    except (InputError, RecursionError):
        return "runs"
    return "events" if isinstance(value, dict) and str(value.get("type")).lower() in EVENT_TYPES else None


def _unknown(document: JsonText) -> Entry:
    try:
        document.load()
    except InputError as error:
        return _bad(document.line, f"{error}; replay knows {KNOWN_LAYOUTS}")
    return _bad(document.line, _UNKNOWN)


def _run_entries(documents: Iterable[JsonText], start: float) -> Iterator[Entry]:
    first_lines: dict[str, int] = {}
    for run in _runs(documents):
        if isinstance(run, Entry):
            yield run
            continue
        if not run.turns:
            continue
        numbered = (f"run-{number}" for number in count(len(first_lines) + 1))
        name, line = run.name or next(name for name in numbered if name not in first_lines), run.turns[0].line
        if name in first_lines:
            yield _bad(line, f"id: the run on line {first_lines[name]} has the same id")
            continue
        first_lines[name] = line
        if run.has(Answered) and not run.has(Called):
            yield _bad(line, f"it has tools' results, but no call that replay can read; it knows {KNOWN_LAYOUTS}")
        now = next((turn.at for turn in run.turns if turn.at is not None), start)
        events = list(run.events(name))
        for turn, event in events:
            now, raw = now if turn.at is None else turn.at, encoded(event)
            yield Entry(turn.line, raw, parsed(raw), now, ends_world=event is events[-1][1])


def _runs(documents: Iterable[JsonText]) -> Iterator[Conversation | Entry]:
    """Each run once it is whole, and an entry for each document that is bad."""
    gatherer = _Gatherer()
    for document in documents:
        try:
            yield from gatherer.add(document)
        except (InputError, RecursionError) as error:
            yield _bad(document.line, str(error))
    yield from gatherer.finish()


class _Gatherer:
    """Puts together the runs that span several documents. Those are whole only when the file ends."""

    def __init__(self) -> None:
        self._loose, self._array = Conversation(None), 0
        self._transcripts: dict[str | None, CodingSession] = {}
        self._spans: list[spans.Span] = []
        self._first_span_line: int | None = None
        self._chains: list[Conversation] = []
        self._chain_of: dict[str, Conversation] = {}
        """By the id of each of OpenAI's responses in it."""

    def add(self, document: JsonText) -> Iterator[Conversation | Entry]:
        """Raises InputError."""
        value, line = document.load(), document.line
        if is_transcript_line(value):
            name = str(value.get("sessionId") or value.get("session_id") or "") or None
            self._transcripts.setdefault(name, CodingSession(name)).add(value, line)
        elif spans.has_spans(value):
            yield from self._add_spans(spans.spans_in(value), line)
        elif is_message(value):
            # The messages of one array, or those on lines of their own, are one run.
            if document.array != self._array:
                yield self._loose
                self._loose, self._array = Conversation(None), document.array
            self._loose.turns.append(Turn(read_message(value), line))
        else:
            yield from self._add_run(value, _whole_run(value, line))

    def finish(self) -> Iterator[Conversation | Entry]:
        yield self._loose
        yield from self._chains
        for transcript in self._transcripts.values():
            yield transcript.run
            if transcript.quoting_line is not None and not transcript.run.has(Called):
                yield _bad(transcript.quoting_line, UNREAD_CALL)
        yield from (traced := list(spans.runs_of(self._spans)))
        if self._first_span_line is not None and not any(run.has(Called) for run in traced):
            yield _bad(self._first_span_line, spans.NO_CALLS)

    def _add_spans(self, found: list[Any], line: int) -> Iterator[Entry]:
        self._first_span_line = self._first_span_line or line
        for span in found:
            try:
                self._spans.append(spans.read_span(span, line))
            except InputError as error:
                yield _bad(line, str(error))

    def _add_run(self, value: Any, run: Conversation) -> Iterator[Conversation]:
        """A call of the Responses API may name the response before it, in place of repeating the conversation."""
        places = [value, value.get("request"), value.get("response")] if isinstance(value, dict) else []
        sides = [side for side in places if isinstance(side, dict)]
        own = [str(side.get("id")) for side in sides if side.get("object") == "response"]
        previous = next((str(side["previous_response_id"]) for side in sides if side.get("previous_response_id")), "")
        if (earlier := self._chain_of.get(previous)) is not None:
            earlier.turns += run.turns
        elif own:
            self._chains.append(run)
        else:
            yield run
        self._chain_of |= dict.fromkeys(own, earlier or run)


def _is_run(value: Any) -> bool:
    has_list = isinstance(value, dict) and isinstance(value.get("messages"), list)
    return has_list or any(is_message(message) for _, message in _messages(value, ""))


def _whole_run(value: Any, line: int) -> Conversation:
    if not _is_run(value):
        raise InputError(_UNKNOWN)
    name = value.get("id") if isinstance(value, dict) else None
    if type(name) not in (str, int, type(None)):
        raise InputError("id: should be text or a whole number")
    run = Conversation(None if name is None else str(name).strip() or None)
    for place, message in _messages(value, ""):
        try:
            run.turns.append(Turn(read_message(message), line))
        except InputError as error:
            raise InputError(f"{place.removeprefix('.')}: {error}") from None
    if not run.has(Called) and shows_a_call(value):
        raise InputError(UNREAD_CALL)
    return run


def _messages(value: Any, place: str) -> Iterator[tuple[str, Any]]:
    """Whatever stands where a run keeps its messages, with its path."""
    if is_message(value):
        yield place, value
    elif isinstance(value, list) and value and place.endswith("choices"):
        # Of several choices, a conversation goes on with the first.
        yield from _messages(value[0], f"{place}[0]")
    elif isinstance(value, list) and (place.endswith("messages") or any(map(is_message, value))):
        yield from ((f"{place}[{number}]", item) for number, item in enumerate(value))
    elif isinstance(value, dict):
        if isinstance(value.get("input"), str) and "model" in value:
            yield f"{place}.input", {"role": "user", "content": value["input"]}
        for key in _HOLDERS:
            yield from _messages(value.get(key), f"{place}.{key}")


def _bad(line: int, reason: str) -> Entry:
    return Entry(line, b"", InvalidEvent(reason, b"", {}), 0.0)
