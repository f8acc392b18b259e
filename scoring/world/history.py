"""The ids that a world has seen, and the latest decision on each action."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import orjson

from phigate.models.text import TextScores
from phigate.scoring.state.encoding import ordered, to_bytes
from phigate.scoring.state.specs import TableSpec
from phigate.scoring.state.tables import Tables
from phigate.scoring.world.undo import UndoLog


@dataclass(slots=True)
class Decided:
    """An action's latest decision, and what an outcome or an approval needs later."""

    decision: bytes
    agent: str
    name: str
    state: str
    """One of the states in actions/lifecycle.py."""
    step: int
    """The step that decided it, which also names its undo."""
    content: bytes | None = None
    """The action itself, kept only while an approval or an outcome may need it."""
    deadline: float | None = None
    text: TextScores | None = None
    marks: Any = None
    """What the rules across calls noted for it, as JSON."""


@dataclass(slots=True)
class Seen:
    """An id: the time from which its window runs, the digest of its event, and the decision if that is an action."""

    since: float
    digest: str
    decided: Decided | None = None

    def row(self) -> tuple[Any, ...]:
        if (it := self.decided) is None:
            return self.since, self.digest
        decision, content = orjson.Fragment(it.decision), it.content and orjson.Fragment(it.content)
        life = it.state, it.step, content, it.deadline, it.text and tuple(it.text), it.marks
        return self.since, self.digest, decision, it.agent, it.name, *life


def _seen(since: float, digest: str, *decided: Any) -> Seen:
    if not decided:
        return Seen(since, digest)
    decision, agent, name, state, step, content, deadline, text, marks = decided
    content, text = content and to_bytes(content), text and TextScores(*text)
    return Seen(since, digest, Decided(to_bytes(decision), agent, name, state, step, content, deadline, text, marks))


IDS = TableSpec[Seen](
    "id",
    Seen.row,
    _seen,
    expiry=lambda seen: (seen.since, "ids"),
    indexes={"step": lambda seen: (ordered(seen.decided.step),) if seen.decided else None},
)


class History:
    """What makes a repeated event harmless."""

    def __init__(self, tables: Tables, undos: UndoLog) -> None:
        self._tables = tables
        self._undos = undos

    def get(self, event_id: str) -> Seen | None:
        """An id within its window, or that of an action which is still in doubt."""
        seen = self._tables.table(IDS).peek(event_id)
        return seen if seen is not None and self._is_kept(seen) else None

    def action(self, action_id: str) -> Decided | None:
        """The latest decision on an action."""
        seen = self.get(action_id)
        return None if seen is None else seen.decided

    def latest(self) -> Iterator[Decided]:
        """The decisions, newest first."""
        for action_id in self._tables.table(IDS).keys("step", reverse=True):
            if (decided := self.action(action_id)) is not None:
                yield decided

    def remember(self, event_id: str, digest: str, since: float, decided: Decided | None = None) -> None:
        """Keeps an id for one window from `since`."""
        self._tables.table(IDS).put(event_id, Seen(since, digest, decided))

    def amend(self, action_id: str, keep_from: float = 0.0) -> None:
        """Notes that a decision changes in this step, and keeps it for at least a window from `keep_from`."""
        table = self._tables.table(IDS)
        if (seen := table.peek(action_id)) is not None:
            seen.since = max(seen.since, keep_from)
            table.put(action_id, seen)

    def _is_kept(self, seen: Seen) -> bool:
        if seen.since >= self._tables.now - self._tables.windows["ids"]:
            return True
        return seen.decided is not None and seen.decided.step in self._undos.open
