"""Turns runs in OpenAI's chat format into events: each tool call is an action, and its tool message the outcome."""

from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import orjson

from phigate.models.errors import InputError
from phigate.models.fields import check_json
from phigate.models.wire import InvalidEvent
from phigate.replay.entries import Entry, layout_hint, numbered_lines, parsed
from phigate.results import read_result

RUN_BYTES = 64 * 1024 * 1024
AGENT = "assistant"


class _Call(NamedTuple):
    """A call that no tool message has answered yet. `turn` is the index of its message."""

    turn: int
    call_id: Any
    action: dict[str, Any]


def run_events(run: Any) -> list[dict[str, Any]]:
    """The events of one `{id, messages}`, as JSON data that can be sent to any gate. Raises InputError."""
    name, events = _name_of(run), []
    waiting: list[_Call] = []
    count = 0
    for turn, message in enumerate(run["messages"]):
        for call in _calls(message, turn):
            events.append(_action(name, count, call))
            waiting.append(_Call(turn, call.get("id"), events[-1]))
            count += 1
        if message["role"].lower() in ("tool", "function") and waiting:
            action = _take_answered(waiting, message.get("tool_call_id"))
            # The gate keeps no record of a malformed action, so it has no outcome either.
            if not isinstance(parsed(orjson.dumps(action)), InvalidEvent):
                events.append(_outcome(action, message.get("content")))
    return events


def read_runs(file: BinaryIO, start: float | None = None) -> Iterator[Entry]:
    """The events of a file with one run on each line. A run holds no times, so all happen at `start`."""
    now = start or 0.0
    first_lines: dict[str, int] = {}
    for number, line in numbered_lines(file, RUN_BYTES):
        try:
            run = _load(line)
            events = run_events(run)
            if (first := first_lines.setdefault(_name_of(run), number)) != number:
                raise InputError(f"id: the run on line {first} has the same id")
        except InputError as error:
            yield Entry(number, line, InvalidEvent(f"{error}{layout_hint(line)}", line, {}), now)
            continue
        for event in events:
            raw = orjson.dumps(event)
            yield Entry(number, raw, parsed(raw), now, ends_world=event is events[-1])


def _load(line: bytes) -> Any:
    if len(line) > RUN_BYTES:
        raise InputError(f"a run is at most {RUN_BYTES >> 20} MiB")
    try:
        return orjson.loads(line)
    except orjson.JSONDecodeError as error:
        raise InputError(f"not valid JSON: {error.msg} at character {error.pos + 1}") from None


def _name_of(run: Any) -> str:
    if not isinstance(run, dict) or not isinstance(run.get("messages"), list):
        raise InputError('a run is an object with an "id" and a list of "messages"')
    if type(run.get("id")) not in (str, int) or not str(run["id"]).strip():
        raise InputError("id: a run needs one, as text or a whole number")
    return str(run["id"]).strip()


def _calls(message: Any, turn: int) -> list[dict[str, Any]]:
    """The tool calls of a message, with the older `function_call` read as one."""
    if not isinstance(message, dict) or not isinstance(message.get("role"), str):
        raise InputError(f'messages[{turn}]: should be an object with a "role"')
    older = [{"function": message["function_call"]}] if message.get("function_call") else []
    calls = message.get("tool_calls") or older
    if not isinstance(calls, list) or not all(isinstance(call, dict) for call in calls):
        raise InputError(f"messages[{turn}].tool_calls: should be a list of objects")
    return calls


def _action(run: str, number: int, call: dict[str, Any]) -> dict[str, Any]:
    """What cannot be read is passed on as it is, for the gate to block."""
    function = call.get("function")
    if isinstance(custom := call.get("custom"), dict):
        function = {"name": custom.get("name"), "arguments": {"input": custom.get("input")}}
    if not isinstance(function, dict):
        function = {}
    arguments = function.get("arguments")
    return {
        "type": "action",
        "world": run,
        "id": f"{run}/{number}",
        "session": run,
        "agent": AGENT,
        "name": _decoded(function.get("name"), parse=False),
        "args": {} if arguments in (None, "") else _decoded(arguments),
    }


def _take_answered(waiting: list[_Call], call_id: Any) -> dict[str, Any]:
    """Ids repeat and are sometimes left out, so the latest turn comes first, and in it the earliest call."""
    matching = [call for call in waiting if call.call_id == call_id] or waiting
    call = max(matching, key=lambda call: call.turn)
    waiting.remove(call)
    return call.action


def _outcome(action: dict[str, Any], content: Any) -> dict[str, Any]:
    names = {"type": "outcome", "world": action["world"], "id": f"{action['id']}/outcome", "action": action["id"]}
    return names | read_result(content).fields()


def _decoded(value: Any, *, parse: bool = True) -> Any:
    """The JSON that a text holds. What an event cannot carry as data stays text."""
    try:
        return check_json(orjson.loads(value) if parse and isinstance(value, str) else value)
    except ValueError:
        return value if isinstance(value, str) else "a value that is too deep or too large"
