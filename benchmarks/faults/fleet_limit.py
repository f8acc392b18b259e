"""Holds a run to a fleet limit, from its events and decisions alone. It uses nothing of phigate's."""

from collections import Counter
from typing import NamedTuple


class Spending(NamedTuple):
    over: float
    """By how much the allows pass the limit, over all its tallies."""
    spent: float
    """The part of the limit that was allowed, over the tallies that refused a call. 1 if none did."""


def spending(events, decisions, *, rule, tool, limit, same=None, amount=None):
    """For a rule with no window, or one longer than the run. `same` and `amount` name arguments of the tool."""
    calls = {(e["world"], e["id"]): e["args"] for e in events if e["type"] == "action" and e.get("name") == tool}
    outcomes = [((e["world"], e["action"]), e["ok"]) for e in events if e["type"] == "outcome"]
    failed = {call for call, ok in outcomes if ok is False} - {call for call, ok in outcomes if ok}
    allowed, full = set(), set()
    for decision in decisions:
        if (call := (decision["world"], decision["action"])) in calls:
            if decision["status"] == "allowed":
                allowed.add(call)
            elif any(reason.get("rule") == rule for reason in decision["reasons"]):
                full.add(calls[call].get(same))
    totals = Counter()
    for call in allowed - failed:
        totals[calls[call].get(same)] += calls[call].get(amount, 1)
    over = sum(max(0, total - limit) for total in totals.values())
    return Spending(over, sum(totals[key] for key in full) / (limit * len(full)) if full else 1.0)
