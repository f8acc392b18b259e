"""What a decision means to an operator."""

from typing import Any, Literal

Status = Literal["allowed", "wouldBlock", "ask", "blocked"]

# Decisions from before `final` existed have only these codes to tell by.
_FINAL_CODES = frozenset({"deadline", "unscorable", "unknown_tool", "invalid"})


def status_of(decision: dict[str, Any]) -> Status:
    """Finer than the decision's own `status`."""
    if decision["status"] == "allowed":
        return "wouldBlock" if decision.get("wouldBlock") else "allowed"
    return "ask" if decision.get("ask") else "blocked"


def is_approvable(decision: dict[str, Any]) -> bool:
    """Whether it is a block that an approval could lift."""
    return (
        decision["status"] == "blocked"
        and not any(decision.get(field) for field in ("dryRun", "outcome", "denial"))
        and not any(reason.get("final") or reason["code"] in _FINAL_CODES for reason in decision["reasons"])
    )
