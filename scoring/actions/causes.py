"""A cause of risk: how much it weighs, what it is, and what would lift it."""

from collections.abc import Sequence
from typing import Any, NamedTuple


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
        reason["message"], reason["remedy"] = self.message, self.remedy
        return reason


def listing(names: Sequence[str]) -> str:
    """A few names, for a message."""
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
