"""A recorded run, whatever its layout, and its events: each tool call is an action, and its answer the outcome."""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import orjson

from phigate.hook.fitting import encoded, message_texts
from phigate.models.fields import check_json
from phigate.models.wire import InvalidEvent
from phigate.replay.entries import parsed
from phigate.results import ToolResult

AGENT = "assistant"


class Spoken(NamedTuple):
    """What the user wrote."""

    text: str


class Called(NamedTuple):
    """A tool call. What cannot be read in it is passed on as it is, for the gate to block."""

    id: Any
    name: Any
    args: Any
    context: dict[str, Any] | None = None
    agent: str = AGENT


class Answered(NamedTuple):
    """How the call with this id ended."""

    id: Any
    outcome: ToolResult


Happening = Spoken | Called | Answered


class Turn(NamedTuple):
    """What one message holds, with its line and, if the layout has one, its time."""

    happenings: list[Happening]
    line: int
    at: float | None = None


@dataclass
class Conversation:
    """One conversation. It becomes a world and a session of its name."""

    name: str | None
    turns: list[Turn] = field(default_factory=list)

    def has(self, kind: type[Happening]) -> bool:
        return any(isinstance(happening, kind) for turn in self.turns for happening in turn.happenings)

    def events(self, name: str) -> Iterator[tuple[Turn, dict[str, Any]]]:
        """As JSON data that can be sent to any gate."""
        unanswered, messages = _Unanswered(), 0
        for number, turn in enumerate(self.turns):
            for happening in turn.happenings:
                if isinstance(happening, Spoken):
                    for text in message_texts(happening.text):
                        names = {"world": name, "id": f"{name}/message-{messages}", "session": name}
                        yield turn, {"type": "message", **names, "text": text}
                        messages += 1
                elif isinstance(happening, Called):
                    action = _action(name, len(unanswered.actions), happening)
                    unanswered.add(happening.id, number, action)
                    yield turn, action
                # The gate keeps no record of a malformed action, so it has no outcome either.
                elif (ended := unanswered.take(happening.id)) and not isinstance(parsed(encoded(ended)), InvalidEvent):
                    names = {"world": name, "id": f"{ended['id']}/outcome", "action": ended["id"]}
                    yield turn, {"type": "outcome", **names, **happening.outcome.fields()}


class _Unanswered:
    """Ids repeat and are sometimes left out, so an answer goes to the latest turn, and in it to the earliest call."""

    def __init__(self) -> None:
        self.actions: list[dict[str, Any] | None] = []
        self._all: list[tuple[int, int]] = []
        self._by_id: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)

    def add(self, call_id: Any, turn: int, action: dict[str, Any]) -> None:
        for heap in (self._all, self._by_id[str(call_id)]):
            heapq.heappush(heap, (-turn, len(self.actions)))
        self.actions.append(action)

    def take(self, call_id: Any) -> dict[str, Any] | None:
        for heap in (self._by_id[str(call_id)], self._all):
            while heap:
                _, number = heapq.heappop(heap)
                if (action := self.actions[number]) is not None:
                    self.actions[number] = None
                    return action
        return None


def arguments_of(value: Any) -> Any:
    """A call's arguments, which may be JSON in a string. What an event cannot carry as data stays text."""
    if value in (None, ""):
        return {}
    try:
        return check_json(orjson.loads(value) if isinstance(value, str) else value)
    except ValueError:
        return value if isinstance(value, str) else "a value that is too deep or too large"


def _action(run: str, number: int, call: Called) -> dict[str, Any]:
    names = {"world": run, "id": f"{run}/{number}", "session": run, "agent": call.agent}
    action = {"type": "action", **names, "name": call.name if isinstance(call.name, str) else None}
    return action | {"args": arguments_of(call.args)} | ({"context": call.context} if call.context else {})
