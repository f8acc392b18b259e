"""The ids that a world has seen, and the latest decision on each action."""

from collections.abc import Callable
from dataclasses import dataclass
from heapq import heappop, heappush
from typing import Any

from phigate.models.text import TextScores
from phigate.scoring.world.journal import Journal

Seen = tuple[float, str, str]
"""The time from which an id's window runs, the id, and the digest of its event."""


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


class History:
    """What makes a repeated event harmless."""

    def __init__(self, journal: Journal) -> None:
        self.seen: dict[str, Seen] = {}
        self.actions: dict[str, Decided] = {}
        """Oldest decision first."""
        self.oldest: list[Seen] = []
        self._journal = journal

    def remember(self, event_id: str, digest: str, since: float) -> None:
        """Keeps an id for one window from `since`."""
        entry = self.seen[event_id] = (since, event_id, digest)
        heappush(self.oldest, entry)
        self._journal["id", event_id] = None

    def record(self, action_id: str, digest: str, decided: Decided, since: float) -> None:
        """Keeps a new decision."""
        self.actions.pop(action_id, None)
        self.actions[action_id] = decided
        self.remember(action_id, digest, since)

    def amend(self, action_id: str, keep_from: float = 0.0) -> None:
        """Notes that a decision has changed, and keeps it for at least a window from `keep_from`."""
        since, _, digest = self.seen[action_id]
        if keep_from > since:
            self.remember(action_id, digest, keep_from)
        self._journal["id", action_id] = None

    def expire(self, before: float, window: float, outlives: Callable[[Decided], bool]) -> None:
        """Forgets the ids whose window began before a time. An action that `outlives` its window gets another."""
        while self.oldest and self.oldest[0][0] < before:
            since, event_id, digest = entry = heappop(self.oldest)
            if self.seen.get(event_id) is not entry:
                continue
            if event_id in self.actions and outlives(self.actions[event_id]):
                self.remember(event_id, digest, since + window)
            else:
                del self.seen[event_id]
                self.actions.pop(event_id, None)
                self._journal["id", event_id] = None
