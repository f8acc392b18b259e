"""Reads the records of format 1. Where format 2 only adds fields at the end, their defaults do the work."""

from typing import Any

from phigate.scoring.actions.lifecycle import State


def upgrade(kind: str, fields: list[Any]) -> list[Any]:
    """The fields of a record as format 2 has them."""
    if kind == "id" and len(fields) > 2:
        since, digest, decision, agent, allowed, step, content, deadline, text, ok = fields
        state = _state(decision, allowed, ok)
        return [since, digest, decision, agent, decision["name"], state, step, content, deadline, text, None]
    if kind == "undo":
        action, held_until, timed_out, *rest = fields
        # When the lease ran out was not kept, so any new claim ends the doubt.
        return [action, held_until, 0.0 if timed_out else None, *rest, []]
    return fields


def _state(decision: dict[str, Any], allowed: bool, ok: bool | None) -> State:
    """An `ok` of null meant that no outcome had come. STANDING takes each outcome as LEASED and UNKNOWN do."""
    if decision.get("dryRun"):
        return State.DRY_RUN
    if ok:
        return State.SUCCEEDED
    if allowed:
        return State.STANDING if ok is None else State.FAILED
    return State.BLOCKED if ok is None else State.WITHDRAWN
