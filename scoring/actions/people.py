"""What is published about an action that needs a person: the alert that asks, its agent's wait, and a denial."""

from datetime import UTC, datetime
from typing import Any

import orjson

from phigate.models.events import Deny
from phigate.models.limits import REASON_LENGTH
from phigate.models.messages import Output
from phigate.scoring import outputs
from phigate.scoring.actions.causes import Cause
from phigate.scoring.world.world import World

_ENDED_BY_A_DENIAL = ("ask", "waitUntil", "approval")


def ask_alert(world: World, decision: dict[str, Any]) -> Output:
    """The alert for a decision that only rules with `else: ask` block."""
    reasons = decision["reasons"]
    why = "; ".join(reason["message"] for reason in reasons)[:REASON_LENGTH]
    message = f"{decision['agent']} needs a person to approve {decision['name']}: {why}"
    return outputs.alert(world, "ask", "high", message, rule=reasons[0]["rule"], action=decision["action"])


def wait_until(decision: dict[str, Any]) -> datetime | None:
    """Until when a stored decision's agent waits."""
    return datetime.fromisoformat(decision["waitUntil"]) if "waitUntil" in decision else None


def awaited(stored: bytes, until: datetime) -> bytes:
    """A block whose agent waits until at least then, if an approval could lift it."""
    decision = orjson.loads(stored)
    if any(reason.get("final") for reason in decision["reasons"]):
        return stored
    return outputs.encode(decision | {"waitUntil": max(until, wait_until(decision) or until)})


def denied(seen: dict[str, Any], event: Deny, now: float) -> bytes:
    """The revision that a denial makes. It keeps the scores, and has the person's reason in place of the gate's."""
    message = f"{event.by} denied it" + (f": {event.reason}" if event.reason else "")
    decision = {key: value for key, value in seen.items() if key not in _ENDED_BY_A_DENIAL}
    return outputs.encode(
        decision
        | {
            "revision": seen["revision"] + 1,
            "reasons": [Cause("denied", 1.0, message, "do without this call").reason()],
            "at": datetime.fromtimestamp(now, UTC),
            "denial": {"by": event.by, "reason": event.reason},
        }
    )
