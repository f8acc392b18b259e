"""Builds the messages of models/messages.py as bytes. Plain dicts are used because this is on every event's path."""

from base64 import b64encode
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import orjson

from phigate.models import limits
from phigate.models.messages import CoherenceTerms, Output, RiskTerms, WorldState
from phigate.models.policy.model import Policy
from phigate.models.wire import InvalidEvent
from phigate.scoring.coherence import Coherence, world_coherence
from phigate.scoring.redaction import redacted_message, redacted_refusal
from phigate.scoring.world.measures import Group
from phigate.scoring.world.violations import Ledger
from phigate.scoring.world.world import World

PUBLISHED_MOVE = 0.01
"""How far Φ moves before it is published again."""

_ALERTS_PER_STEP = 100
_READABLE_BYTES = 8192
_SEVERITY_OF_BAND = {"healthy": "low", "monitor": "high", "pause": "critical"}


def encode(message: dict[str, Any]) -> bytes:
    """A message as JSON, in a bytes object of its own size: orjson's holds 4 KB however short it is."""
    return bytes(memoryview(orjson.dumps(message, option=orjson.OPT_UTC_Z)))


def world_state(world: World, branch_depth: int = 0) -> dict[str, int]:
    """The `worldState` of a message."""
    return {
        "activeConstraints": len(world.policy.constraints),
        "violations": world.violations.count,
        "contradictions": world.contradiction_count,
        "staleClaims": world.freshness.stale,
        "branchDepth": branch_depth,
    }


def has_moved(world: World, coherence: Coherence) -> bool:
    """Whether Φ is worth publishing."""
    last = world.published
    return last is None or coherence.band != last[1] or abs(coherence.score - last[0]) >= PUBLISHED_MOVE


def report(world: World, out: list[Output], *, always: bool = False) -> None:
    """Adds what a step did to the world's Φ: an update if it moved, and alerts for a new band or critical violation."""
    coherence = world_coherence(world, world.now)
    if world.violations.critical_flips:
        out += _violation_alerts(world)
    if not (always or has_moved(world, coherence)):
        return
    previous = "healthy" if world.published is None else world.published[1]
    world.published = coherence.score, coherence.band
    out.append(Output("coherence", world.name, encode(_update(world, coherence))))
    if coherence.band != previous:
        message = f"{world.name} went from {previous} to {coherence.band}, with Φ {coherence.score:.2f}"
        out.append(alert(world, "band", _SEVERITY_OF_BAND[coherence.band], message, previousBand=previous))


def receipt(world: World, event_id: str) -> Output:
    """Confirms that an operator's event was applied. For the world `*`, each partition gives one."""
    update = _update(world, world_coherence(world, world.now))
    return Output("coherence", world.name, encode(update | {"receipt": event_id}))


def _update(world: World, coherence: Coherence) -> dict[str, Any]:
    return {
        "world": world.name,
        "coherenceScore": coherence.score,
        "coherence": coherence.terms(),
        "worldState": world_state(world),
        "band": coherence.band,
        "policyVersion": world.policy.version,
        "at": datetime.fromtimestamp(world.now, UTC),
    }


def alert(world: World, kind: str, severity: str, message: str, number: int = 0, **details: Any) -> Output:
    """An alert. Its id is the same in every copy, so that a reader can drop repeats."""
    coherence = world_coherence(world, world.now)
    body = {
        "id": f"{world.name}/{round(world.now * 1000)}-{world.step}-{kind}-{number}",
        "world": world.name,
        "kind": kind,
        "severity": severity,
        "message": message,
        "coherenceScore": coherence.score,
        "band": coherence.band,
        "at": datetime.fromtimestamp(world.now, UTC),
    }
    return Output("alerts", world.name, encode(redacted_message(world, body | details)))


def describe_violation(world: World, ledger: Ledger, group: Group) -> str:
    """A violation that exists, in words."""
    member = min(ledger.members[group])
    return ledger.measure.describe(ledger.portions[member], world.values(member), ledger.totals[group], "is")


def _violation_alerts(world: World) -> Iterator[Output]:
    flips, world.violations.critical_flips = world.violations.critical_flips, {}
    begun = [(ledger, group) for (ledger, group), before in flips.items() if not before and group in ledger.violated]
    begun.sort(key=lambda violation: (violation[0].measure.constraint.id, min(violation[0].members[violation[1]])))
    for number, (ledger, group) in enumerate(begun[:_ALERTS_PER_STEP]):
        message, rule = describe_violation(world, ledger, group), ledger.measure.constraint.id
        yield alert(world, "violation", "critical", message, number, rule=rule, entities=world.occupants(ledger, group))


def reject(raw: bytes, reason: str, world: str | None, event_id: str | None, now: float, policy: Policy) -> Output:
    """Input that was refused. Its bytes are whole, and what people read of it is redacted."""
    body = {
        "world": world,
        "id": event_id,
        "reason": redacted_refusal(policy, reason[:_READABLE_BYTES], raw),
        "bytes": b64encode(raw[: 2 * limits.EVENT_BYTES]).decode(),
        "text": redacted_refusal(policy, raw[:_READABLE_BYTES].decode(errors="replace"), raw),
        "size": len(raw),
        "at": datetime.fromtimestamp(now, UTC),
    }
    return Output("rejects", world or "", encode(body))


def refusal(raw: bytes, error: InvalidEvent, digest: str, policy: Policy, now: float) -> Output:
    """The block of an action that was refused unscored. Its scores are fixed, so that every copy agrees."""
    remedy = "correct the action, and propose it with a new id"
    message = redacted_refusal(policy, str(error)[:_READABLE_BYTES], raw)
    reason = {"code": "invalid", "entities": [], "final": True, "message": message}
    body = {
        "action": error.id,
        "world": error.world or "",
        "session": error.session,
        "status": "blocked",
        "revision": 1,
        "digest": digest,
        "riskScore": 1.0,
        "coherenceScore": 0.0,
        "worldState": {field.alias: 0 for field in WorldState.model_fields.values()},
        "risk": dict.fromkeys(RiskTerms.model_fields, 0.0),
        "coherence": dict.fromkeys(CoherenceTerms.model_fields, 0.0),
        "reasons": [reason | {"remedy": remedy}],
        "band": "pause",
        "budgetLeft": 0.0,
        "policyVersion": policy.version,
        "at": datetime.fromtimestamp(now, UTC),
    }
    return Output("decisions", error.world or "", encode(body))
