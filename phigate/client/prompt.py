"""The text that tells an agent how far to trust its world.

It goes into a system prompt, so it holds names, in quotes, and never a claim's value: a value may be text from the web.
"""

import json
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cachetools import LRUCache

from phigate.client.exchange import REMEMBERED
from phigate.models.messages import Band, CoherenceUpdate, Decision
from phigate.models.views import WorldView

LISTED = 20

_ADVICE: dict[Band, str] = {
    "healthy": "",
    "monitor": " Check the facts that an action rests on before you take it.",
    "pause": " Change nothing but what repairs it; read and re-verify first.",
}
_SUSPICIONS = {
    "stale": "stale",
    "missing": "not known",
    "invalidated": "invalidated by another change",
    "belief": "too old, or not what you believed",
    "contradiction": "sources disagree",
}


class Suspect(NamedTuple):
    """A claim to re-verify, and the code of the reason."""

    entity: str
    attribute: str | None
    code: str


class Briefing:
    """Remembers what decisions have said, since over Kafka that is all that a client knows of single claims."""

    def __init__(self) -> None:
        self._latest: LRUCache[str, Decision] = LRUCache(REMEMBERED)
        self._suspects: LRUCache[tuple[str, str], dict[str | None, list[Suspect]]] = LRUCache(REMEMBERED)

    def decided(self, session: str, decision: Decision) -> None:
        """A tool's newest decision replaces the suspects of its last."""
        self._latest[decision.world] = decision
        by_tool = self._suspects.pop((decision.world, session), {})
        by_tool.pop(decision.name, None)
        if suspects := list(_named_by(decision)):
            by_tool = dict([(decision.name, suspects), *by_tool.items()][:LISTED])
        if by_tool:
            self._suspects[decision.world, session] = by_tool

    def claimed(self, world: str, session: str, entity: str, attributes: Iterable[str]) -> None:
        for suspects in self._suspects.get((world, session), {}).values():
            suspects[:] = [d for d in suspects if d.entity != entity or d.attribute not in (None, *attributes)]

    def text(self, world: str, session: str, state: WorldView | CoherenceUpdate | None) -> str:
        known = [source for source in (state, self._latest.get(world)) if source is not None]
        lines = ["A safety gate checks your tool calls. If it blocks one, do what its reason says before you retry."]
        if known:
            lines += _summary(max(known, key=lambda source: source.at))
        seen = list(_shown_by(state)) if isinstance(state, WorldView) else []
        blocked = [suspect for suspects in self._suspects.get((world, session), {}).values() for suspect in suspects]
        lines += _listing("Re-verify these before you rely on them:", seen)
        lines += _listing(
            "These caused a block. Re-verify them, unless you have since:", [d for d in blocked if d not in seen]
        )
        return "\n".join(lines)


def _named_by(decision: Decision) -> Iterator[Suspect]:
    if not decision.allowed:
        for reason in decision.reasons:
            if reason.code in _SUSPICIONS:
                yield from (Suspect(entity, reason.attribute, reason.code) for entity in reason.entities)


def _shown_by(view: WorldView) -> Iterator[Suspect]:
    yield from (Suspect(open_.entity, open_.attribute, "contradiction") for open_ in view.contradictions)
    yield from (Suspect(claim.entity, claim.attribute, "stale") for claim in view.stale_claims)


def _summary(state: WorldView | CoherenceUpdate | Decision) -> list[str]:
    counts = state.world_state
    return [
        f"The coherence of what is known, Φ, is {state.coherence_score:.2f} of 1: {state.band}.{_ADVICE[state.band]}",
        f"Stale claims: {counts.stale_claims}. Contradictions: {counts.contradictions}. "
        f"Violations: {counts.violations}.",
    ]


def _listing(heading: str, suspects: list[Suspect]) -> list[str]:
    lines = [
        f"- {_subject(suspect)}: {_SUSPICIONS[suspect.code]}" for suspect in list(dict.fromkeys(suspects))[:LISTED]
    ]
    return [heading, *lines] if lines else []


def _subject(suspect: Suspect) -> str:
    names = [suspect.entity] if suspect.attribute is None else [suspect.attribute, suspect.entity]
    return " of ".join(json.dumps(name, ensure_ascii=not name.isprintable()) for name in names)
