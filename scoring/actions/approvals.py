"""Whether an operator who approved a blocked decision has seen every reason to block it now."""

from typing import Any

from phigate.scoring.actions.assessment import Weighed
from phigate.scoring.actions.causes import Cause
from phigate.scoring.actions.risk import Risk

GRADUAL = {
    **dict.fromkeys(("stale", "reasoning", "convergence", "drift"), "doubt"),
    **{code: code for code in ("incoherent", "untrusted", "reach")},
}
"""The causes that are always present in some degree, by the quantity in R of which each is a measure."""


def approval_covers(causes: list[Weighed], terms: Risk, seen: dict[str, Any], epsilon: float) -> bool:
    """Claims age while an approver thinks, so unseen gradual causes count only if they would block by themselves."""
    if terms.dependency > seen["risk"]["dependency"] or terms.contradiction > seen["risk"]["contradiction"]:
        return False
    largest: dict[str, float] = {}
    for weight, cause in causes:
        if cause.is_final or not any(_is_shown_by(cause, reason) for reason in seen["reasons"]):
            if cause.code not in GRADUAL or cause.severity is not None:
                return False
            largest[GRADUAL[cause.code]] = max(weight, largest.get(GRADUAL[cause.code], 0.0))
    return sum(largest.values()) <= epsilon


def _is_shown_by(cause: Cause, reason: dict[str, Any]) -> bool:
    """Whether someone who read that reason has seen this cause, at its present extent."""
    return (
        (reason["code"], reason.get("rule"), reason.get("attribute")) == (cause.code, cause.rule, cause.attribute)
        and cause.severity in (None, reason.get("severity"))
        and set(cause.entities) <= set(reason["entities"])
        and (cause.excess or 0) <= reason.get("excess", 0)
        and (_varies(cause) or cause.message == reason["message"])
    )


def _varies(cause: Cause) -> bool:
    """Whether its message holds an age, a total or a list that may change while the cause stays the same."""
    if cause.code == "dependency":
        return len(cause.entities) > 1  # else its dependents are too many to name
    return cause.severity is None or cause.excess is not None or cause.code == "stale"
