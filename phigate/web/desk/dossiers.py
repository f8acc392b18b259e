"""Puts an action or a session together from the index, for one caller. All that agents sent is redacted here."""

from collections.abc import Mapping
from datetime import datetime
from sqlite3 import Connection
from typing import Any, NamedTuple

import orjson

from phigate.models.policy.model import Policy
from phigate.web.desk.views import ActionView, CallView
from phigate.web.index import queries
from phigate.web.index.decisions import is_approvable
from phigate.web.index.queries import Data, Position, Selection

LAST_CALLS = 5
ARGS_SHOWN = 300
CALLS_SEARCHED = 50


class Clearance(NamedTuple):
    """What a caller may read of what others sent: nothing, unless it is an operator and the world's policy is known."""

    is_operator: bool
    policies: Mapping[str, Policy]

    def objection(self, world: str) -> str | None:
        if not self.is_operator:
            return "only an operator may read what agents sent"
        if world not in self.policies:
            return "the world's worker does not answer, so it is not known what its policy redacts"
        return None


class SessionCalls(NamedTuple):
    """Some of a session's calls, oldest first, with its goal and what its user said last."""

    calls: list[CallView]
    goal: str | None
    message: str | None


def action_view(
    db: Connection, decision: Data, clearance: Clearance, effects: list[Any] | None, sent: Data | None = None
) -> ActionView:
    """`effects` are its tool's, if they were worked out. `sent` is the proposal, in case the index lacks it."""
    world, outcome = decision["world"], decision.get("outcome")
    view = {
        "decision": decision | {"outcome": outcome and {"ok": outcome["ok"]}},
        "approvable": is_approvable(decision),
        "earlier": queries.revisions(db, decision),
        "withheld": clearance.objection(world),
    }
    proposal = None
    if not view["withheld"]:
        policy, proposal = clearance.policies[world], queries.proposal(db, decision) or sent
        if outcome:
            result = outcome.get("result", queries.result(db, decision))
            view["decision"] = decision | {
                "outcome": policy.redaction.hide_outcome(outcome | {"result": result}, proposal)
            }
        if proposal is None:
            view["withheld"] = "the action was not valid, or is no longer in the log"
        else:
            view["proposal"] = policy.redaction.hide(proposal)
            if tool := policy.tool(proposal.get("name", "")):
                templates = tool.model_dump(mode="json", include={"effects"}, exclude_none=True)["effects"]
                view["tool_effects"] = policy.redaction.hide(templates if effects is None else effects, proposal)
    if session := decision.get("session"):
        at = datetime.fromisoformat(decision["at"]).timestamp()
        place = Position(at, *(decision[field] for field in Position._fields[1:]))
        before = queries.search(db, Selection([world], session=session), place, LAST_CALLS).decisions
        before = [call for call in before if call["action"] != decision["action"]]
        calls, goal, message = session_calls(db, world, session, before, clearance, proposal)
        view |= {"last_calls": calls, "goal": goal, "message": message}
    return ActionView.model_validate(view)


def session_calls(
    db: Connection, world: str, session: str, newest_first: list[Data], clearance: Clearance, sent: Data | None = None
) -> SessionCalls:
    """A secret in these calls, in `sent` or in the session's latest calls is also hidden wherever it is quoted."""
    decisions = newest_first[::-1]
    if clearance.objection(world):
        return SessionCalls([CallView.model_validate({"decision": decision}) for decision in decisions], None, None)
    proposals = [queries.proposal(db, decision) or {} for decision in decisions]
    told: Data = {
        "calls": [{"args": proposal.get("args") or proposal.get("steps")} for proposal in proposals],
        "goal": queries.last_said(db, world, session, "session", "goal"),
        "message": queries.last_said(db, world, session, "message", "text"),
    }
    if redaction := clearance.policies[world].redaction:
        told = redaction.hide(told, proposals, sent, queries.latest_sent(db, world, session, CALLS_SEARCHED))
    calls = [
        CallView.model_validate({"decision": decision, "args": _beginning(call["args"])})
        for decision, call in zip(decisions, told["calls"], strict=True)
    ]
    return SessionCalls(calls, told["goal"], told["message"])


def _beginning(args: Any) -> str | None:
    if args is None:
        return None
    text = orjson.dumps(args).decode()
    return text if len(text) <= ARGS_SHOWN else f"{text[:ARGS_SHOWN]}…"
