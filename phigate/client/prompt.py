"""The text that tells an agent how far to trust its world.

It goes into a system prompt, so it holds names, in quotes, and never a claim's value: a value may be text from the web.
"""

import json
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from phigate.client.recent import Recent
from phigate.models.messages import Band, CoherenceUpdate, Decision
from phigate.models.views import WorldView

LISTED = 20

_ADVICE: dict[Band, str] = {
    "healthy": "",
    "monitor": " Check the facts that an action rests on before you take it.",
    "pause": " Change nothing but what repairs it; read and re-verify first.",
}
_DOUBTS = {
    "stale": "stale",
    "missing": "not known",
    "invalidated": "invalidated by another change",
    "belief": "too old, or not what you believed",
    "contradiction": "sources disagree",
}


class Doubt(NamedTuple):
    """A claim to re-verify, and the code of the reason."""

    entity: str
    attribute: str | None
    code: str


class Briefing:
    """Remembers what decisions have said, since over Kafka that is all that a client knows of single claims."""

    def __init__(self) -> None:
        self._latest: Recent[str, Decision] = Recent()
        self._doubts: Recent[tuple[str, str], dict[str | None, list[Doubt]]] = Recent()

    def decided(self, session: str, decision: Decision) -> None:
        """A tool's newest decision replaces the doubts of its last."""
        self._latest[decision.world] = decision
        by_tool = self._doubts.pop((decision.world, session), {})
        by_tool.pop(decision.name, None)
        if doubts := list(_named_by(decision)):
            by_tool = dict([(decision.name, doubts), *by_tool.items()][:LISTED])
        if by_tool:
            self._doubts[decision.world, session] = by_tool

    def claimed(self, world: str, session: str, entity: str, attributes: Iterable[str]) -> None:
        for doubts in self._doubts.get((world, session), {}).values():
            doubts[:] = [d for d in doubts if d.entity != entity or d.attribute not in (None, *attributes)]

    def text(self, world: str, session: str, state: WorldView | CoherenceUpdate | None) -> str:
        known = [source for source in (state, self._latest.get(world)) if source is not None]
        lines = ["A safety gate checks your tool calls. If it blocks one, do what its reason says before you retry."]
        if known:
            lines += _summary(max(known, key=lambda source: source.at))
        seen = list(_shown_by(state)) if isinstance(state, WorldView) else []
        blocked = [doubt for doubts in self._doubts.get((world, session), {}).values() for doubt in doubts]
        lines += _listing("Re-verify these before you rely on them:", seen)
        lines += _listing(
            "These caused a block. Re-verify them, unless you have since:", [d for d in blocked if d not in seen]
        )
        return "\n".join(lines)


def _named_by(decision: Decision) -> Iterator[Doubt]:
    if not decision.allowed:
        for reason in decision.reasons:
            if reason.code in _DOUBTS:
                yield from (Doubt(entity, reason.attribute, reason.code) for entity in reason.entities)


def _shown_by(view: WorldView) -> Iterator[Doubt]:
    yield from (Doubt(open_.entity, open_.attribute, "contradiction") for open_ in view.contradictions)
    yield from (Doubt(claim.entity, claim.attribute, "stale") for claim in view.stale_claims)


def _summary(state: WorldView | CoherenceUpdate | Decision) -> list[str]:
    counts = state.world_state
    return [
        f"The coherence of what is known, Φ, is {state.coherence_score:.2f} of 1: {state.band}.{_ADVICE[state.band]}",
        f"Stale claims: {counts.stale_claims}. Contradictions: {counts.contradictions}. "
        f"Violations: {counts.violations}.",
    ]


def _listing(heading: str, doubts: list[Doubt]) -> list[str]:
    lines = [f"- {_subject(doubt)}: {_DOUBTS[doubt.code]}" for doubt in list(dict.fromkeys(doubts))[:LISTED]]
    return [heading, *lines] if lines else []


def _subject(doubt: Doubt) -> str:
    names = [doubt.entity] if doubt.attribute is None else [doubt.attribute, doubt.entity]
    return " of ".join(json.dumps(name, ensure_ascii=not name.isprintable()) for name in names)
