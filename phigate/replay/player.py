"""Steps entries through the core, under one policy or under two side by side."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import orjson

from phigate.models.events import EVERY_WORLD, PolicyEvent, Verdict
from phigate.models.messages import Output
from phigate.models.policy.model import Policy
from phigate.models.text import TextRequest, TextScores
from phigate.replay.entries import Entry
from phigate.scoring.driver import Driver
from phigate.scoring.read_ahead import ReadAhead
from phigate.text.scores import score_text, score_texts

_READ_AHEAD = 256


class BadLine(NamedTuple):
    """Input that the gate would send to its rejects topic."""

    line: int
    id: str | None
    reason: str

    def __str__(self) -> str:
        return f"line {self.line}: {self.reason}" + (f" (event {self.id})" if self.id else "")


class Flip(NamedTuple):
    """The decisions on one action under the old and the new policy."""

    old: bytes
    new: bytes


class Player:
    """A gate with no storage, which takes its time from the entries."""

    def __init__(self, policy: Policy, operator_key: str | None = None) -> None:
        self._driver = Driver.in_memory(policy, operator_key)
        self.scored: dict[TextRequest, TextScores] = {}
        """The scores of the texts that are coming."""

    def coming_texts(self, entries: Iterable[Entry]) -> list[TextRequest]:
        """The texts that these entries will probably need scored, if they are the next to be played."""
        ahead = ReadAhead(self._driver)
        return [request for entry in entries if (request := ahead.joins(entry.event, entry.now))]

    def play(self, entry: Entry) -> tuple[list[bytes], list[BadLine]]:
        """The decisions that one entry leads to, as they are published, and what was refused."""
        decisions, bad = [], []
        for output in self._step(entry):
            if output.topic == "decisions":
                decisions.append(output.body)
            elif output.topic == "rejects":
                reject = orjson.loads(output.body)
                bad.append(BadLine(entry.line, reject["id"], reject["reason"]))
        if entry.ends_world:
            self._driver.forget(entry.event.world or "")
        return decisions, bad

    def _step(self, entry: Entry) -> list[Output]:
        request = self._driver.text_request(entry.event, entry.now)
        scores = (self.scored.get(request) or score_text(request)) if request else None
        return self._driver.step(entry.event, entry.now, scores, entry.raw)


def _scored_ahead(entries: Iterable[Entry], *players: Player) -> Iterator[Entry]:
    """The same entries. Before each stretch of them, its texts are scored in one batch for all the players."""
    for stretch in _stretches(entries):
        requests = list({request: None for player in players for request in player.coming_texts(stretch)})
        scored = dict(zip(requests, score_texts(requests), strict=True))
        for player in players:
            player.scored = scored
        yield from stretch


def _stretches(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    """If reading fails, the entries from before the failure still come first."""
    stretch = []
    try:
        for entry in entries:
            stretch.append(entry)
            if len(stretch) == _READ_AHEAD:
                yield stretch
                stretch = []
    except Exception:
        yield stretch
        raise
    yield stretch


def replay(entries: Iterable[Entry], policy: Policy, operator_key: str | None = None) -> Iterator[bytes | BadLine]:
    """Each decision and each bad line, in the order of the file."""
    player = Player(policy, operator_key)
    for entry in _scored_ahead(entries, player):
        decisions, bad = player.play(entry)
        yield from bad
        yield from decisions


def compare(
    entries: Iterable[Entry], old: Policy, new: Policy, operator_key: str | None = None
) -> Iterator[bytes | Flip | BadLine]:
    """As `replay` under `new`, with a Flip in place of each decision whose verdict `old` does not share."""
    old_player, new_player = Player(old, operator_key), Player(new, operator_key)
    for entry in _scored_ahead(entries, old_player, new_player):
        # A worker's log begins with its default policy, which would replace both of those being compared.
        if isinstance(entry.event, PolicyEvent) and entry.event.world == EVERY_WORLD:
            continue
        (before, bad_before), (after, bad) = old_player.play(entry), new_player.play(entry)
        # An approval or a denial that the new policy makes needless is no fault of the file.
        if bad_before or not isinstance(entry.event, Verdict):
            yield from bad
        if before and after and verdict(orjson.loads(before[0])) != verdict(orjson.loads(after[0])):
            yield Flip(before[0], after[0])
        else:
            yield from after


def verdict(decision: dict[str, object]) -> str:
    """`allowed`, `blocked`, or in shadow mode `would block`."""
    return "would block" if decision.get("wouldBlock") else str(decision["status"])
