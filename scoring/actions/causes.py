"""A cause of risk: how much it weighs, what it is, and what would lift it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from phigate.scoring.world.undo import Undo

NAMED_ACTIONS = 16
_FINAL_CODES = frozenset({"deadline", "unscorable", "unknown_tool", "invalid", "halted", "denied"})


class Cause(NamedTuple):
    """`size` is the cause's value in its term of R, from 0 to 1."""

    code: str
    size: float
    message: str
    remedy: str
    entities: Sequence[str] = ()
    attribute: str | None = None
    rule: str | None = None
    severity: str | None = None
    excess: float | None = None
    waits_for: Sequence[str] = ()
    forbidden: bool = False
    """Whether it is a rule with `else: forbid`."""

    @property
    def is_final(self) -> bool:
        """Whether no approval lifts it."""
        return self.forbidden or self.code in _FINAL_CODES

    def waiting_for(self, actions: Sequence[Undo]) -> "Cause":
        """This cause, where it rests on actions in doubt. Its remedy then starts with how to end that doubt."""
        if not actions:
            return self
        named = list(dict.fromkeys(actions))[-NAMED_ACTIONS:]
        steps = []
        if running := [undo.action for undo in named if undo.held_until is not None]:
            steps.append(f"wait for the outcome of action {listing(running)}")
        if unknown := [undo for undo in named if undo.held_until is None]:
            written = sorted({entity for undo in unknown for entity in undo.entities()})
            look = f"read {listing(written)} again" if written else "report its outcome"
            steps.append(f"{look}, as no one knows whether action {listing([u.action for u in unknown])} took effect")
        remedy = f"{', and '.join(steps)}; otherwise {self.remedy}"
        return self._replace(remedy=remedy, waits_for=[undo.action for undo in named])

    def reason(self) -> dict[str, Any]:
        """As a decision lists it."""
        reason: dict[str, Any] = {"code": self.code}
        if self.rule is not None:
            reason["rule"] = self.rule
        if self.severity is not None:
            reason["severity"] = self.severity
        reason["entities"] = self.entities
        if self.attribute is not None:
            reason["attribute"] = self.attribute
        if self.excess is not None:
            reason["excess"] = self.excess
        if self.waits_for:
            reason["waitsFor"] = self.waits_for
        if self.is_final:
            reason["final"] = True
        reason["message"], reason["remedy"] = self.message, self.remedy
        return reason


def listing(names: Sequence[str]) -> str:
    """A few names, for a message."""
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
