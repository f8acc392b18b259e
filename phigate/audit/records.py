"""Who did what under which policy, in time order, from the desk's index.

A page ends at a time and never inside a tie, so the index of any worker can give the next one.
"""

from collections.abc import Iterator, Mapping
from datetime import datetime
from sqlite3 import Connection
from typing import Any, NamedTuple

import orjson

from phigate.models.events import EVERY_WORLD, Event, HaltSwitch, Outcome, PolicyEvent
from phigate.models.messages import Message
from phigate.models.policy.model import Policy
from phigate.models.wire import InvalidEvent, parse_event
from phigate.web.index import queries
from phigate.web.index.decisions import status_of
from phigate.web.index.queries import Data, Selection

PAGE_ROWS = 500
_OF_AN_ACTION = "('action', 'plan', 'outcome', 'approve', 'deny')"
_OF_A_WORLD = "('policy', 'resolve', 'halt', 'resume')"
# Within one moment an action or an approval comes before its decision, and that before the outcome.
_ORDER = {"decision": 1, "outcome": 2}
_EVENTS = """
SELECT at, type, world, subject, body, (
    SELECT r.body FROM rejects AS r
    WHERE r.world = e.world AND r.id = e.id AND r.at BETWEEN e.at - 0.0005 AND e.at + 0.0005 AND r.refused
) FROM events AS e INDEXED BY events_by_time WHERE at >= :start AND at < :cut AND ({wanted}) AND NOT EXISTS (
    SELECT 1 FROM events AS first WHERE (first.world, first.subject, first.type, first.body) =
    (e.world, e.subject, e.type, e.body) AND first.seq < e.seq
) ORDER BY at, seq
"""


class AuditRecord(Message):
    """An action, a plan, a decision, an outcome or an operator's event. `data` is all of it, redacted."""

    at: datetime
    type: str
    world: str | None = None
    action: str | None = None
    who: str | None = None
    """The agent, or the operator."""
    session: str | None = None
    tool: str | None = None
    status: str | None = None
    policy: str | None = None
    """The version that decided the action, or that the event sets."""
    reasons: str | None = None
    data: dict[str, Any] | None = None


class AuditPage(Message):
    """Oldest first. The next page has `next` as its `since`, and this one's `until`."""

    records: list[AuditRecord]
    next: datetime | None
    until: datetime
    """As it was asked for, or the time up to which the log has been read."""
    lost_before: datetime | None
    """If it is set, retention has removed records of the span from before this time."""
    decisions_only: bool
    """Only an operator may read what agents and operators sent."""


class LoggedRow(NamedTuple):
    """`subject` is the action's id, or the event's own. `reject` says why the gate refused an event."""

    at: float
    type: str
    world: str
    subject: str
    body: bytes
    reject: bytes | None = None


class Excerpt(NamedTuple):
    """The rows of one page, before they are redacted."""

    rows: list[LoggedRow]
    next: float | None
    until: float
    lost_before: float | None

    @property
    def worlds(self) -> set[str]:
        return {row.world for row in self.rows}


def read_excerpt(db: Connection, selection: Selection) -> Excerpt:
    """The filters pick actions, each with all its records. `selection.until` must be finite."""
    everything = Selection(selection.worlds)
    cut = _cut(db, selection)
    values = selection._replace(since=0.0, until=everything.until).values() | {"start": selection.since, "cut": cut}
    if selection._replace(since=0.0, until=everything.until) == everything:
        picked, others = _among(selection), f"(world = '{EVERY_WORLD}' OR {_among(selection)})"
    else:
        condition = selection.condition()
        picked = f"EXISTS (SELECT 1 FROM decisions AS d WHERE (d.world, d.action) = (e.world, {{0}}) AND {condition})"
        others = f"(world = '{EVERY_WORLD}' OR {_among(selection)}) AND {_names_the_same(selection)}"
    wanted = f"type IN {_OF_AN_ACTION} AND {picked.format('e.subject')} OR type IN {_OF_A_WORLD} AND {others}"
    events = db.execute(_EVENTS.format(wanted=wanted), values).fetchall()
    decisions = db.execute(
        "SELECT at, 'decision', world, action, body FROM decisions AS e INDEXED BY decisions_by_time"
        f" WHERE at >= :start AND at < :cut AND {picked.format('e.action')} ORDER BY at, seq",
        values,
    ).fetchall()
    rows = sorted(
        (LoggedRow(*row) for row in events + decisions), key=lambda r: (round(r.at, 5), _ORDER.get(r.type, 0))
    )
    (dropped,) = db.execute("SELECT dropped_before FROM progress").fetchone()
    lost_before = dropped if dropped is not None and dropped > selection.since else None
    return Excerpt(rows, cut if cut < selection.until else None, selection.until, lost_before)


def audit_page(db: Connection, excerpt: Excerpt, policies: Mapping[str, Policy] | None) -> AuditPage:
    """`policies` has the policy in force in each of its worlds, which says what to redact; None shows less."""
    return AuditPage.model_validate(
        {"records": list(_records(db, excerpt.rows, policies)), "decisions_only": policies is None}
        | {"next": excerpt.next, "until": excerpt.until, "lost_before": excerpt.lost_before}
    )


def _among(selection: Selection) -> str:
    return "TRUE" if EVERY_WORLD in selection.worlds else "e.world IN (SELECT value FROM json_each(:worlds))"


def _names_the_same(selection: Selection) -> str:
    """Of the events that are about no action, a filter keeps the halts of its agent or session."""
    named = [f"json_extract(CAST(body AS TEXT), '$.{field}') = :{field}" for field in ("agent", "session")]
    return f"({' OR '.join(named)})" if selection.agent or selection.session else "FALSE"


def _cut(db: Connection, selection: Selection) -> float:
    """Whole milliseconds, which a time written as text keeps exactly."""
    rest = f"AS e WHERE at >= :since AND {_among(selection)} ORDER BY at LIMIT 1 OFFSET {PAGE_ROWS}"
    values = selection.values()
    ends = [at for table in ("events", "decisions") for (at,) in db.execute(f"SELECT at FROM {table} {rest}", values)]
    return float(min([selection.until, *((int(at * 1000) + 2) / 1000 for at in ends)]))


def _records(db: Connection, rows: list[LoggedRow], policies: Mapping[str, Policy] | None) -> Iterator[Data]:
    for row in rows:
        data = orjson.loads(row.body)
        decision = data if row.type == "decision" else _decision_of(db, row)
        record = {"at": row.at, "type": row.type, "world": row.world, **_about(decision)}
        if policies is None:
            if row.type == "decision":
                shown = data | {"outcome": {"ok": data["outcome"].get("ok")}} if data.get("outcome") else data
                yield record | _of_decision(shown)
            continue
        redaction = policies[row.world].redaction
        sent = queries.proposal(db, decision) if redaction and "digest" in decision else None
        if row.type == "decision":
            yield record | _of_decision(redaction.hide(data, sent))
            continue
        # A malformed event can hold a secret anywhere. The gate's reason for refusing it is redacted already.
        event = _parsed(row)
        hide = redaction.hide_outcome if row.type == "outcome" else redaction.hide
        shown = hide(data, sent) if event else {name: str(data[name]) for name in data.keys() & {"id", "by"}}
        refusal = {"status": "refused", "reasons": orjson.loads(row.reject)["reason"]} if row.reject else {}
        yield record | _of_event(event, shown) | refusal


def _decision_of(db: Connection, row: LoggedRow) -> Data:
    """The decision that an event led to, or else the last before it."""
    if f"'{row.type}'" not in _OF_AN_ACTION:
        return {}
    found = db.execute(
        "SELECT body FROM decisions WHERE world = ? AND action = ? ORDER BY at < ?, abs(at - ?) LIMIT 1",
        (row.world, row.subject, row.at - 0.0005, row.at),
    ).fetchone()
    return {"action": row.subject} if found is None else dict(orjson.loads(found[0]))


def _about(decision: Data) -> Data:
    fields = {"action": "action", "who": "agent", "session": "session", "tool": "name", "policy": "policyVersion"}
    return {column: decision.get(field) for column, field in fields.items()}


def _of_decision(decision: Data) -> Data:
    reasons = [*decision["reasons"], *decision.get("warnings", ())]
    told = "; ".join(f"{reason.get('rule') or reason['code']}: {reason['message']}" for reason in reasons)
    return {"status": status_of(decision), "reasons": told or None, "data": decision}


def _of_event(event: Event | None, shown: Data) -> Data:
    fields = {"who": shown.get("by") or shown.get("sender"), "reasons": shown.get("reason")}
    if isinstance(event, HaltSwitch):
        fields["session"] = event.session
    elif isinstance(event, Outcome):
        fields["status"] = {True: "succeeded", False: "failed", None: "unknown"}[event.ok]
    elif isinstance(event, PolicyEvent):
        fields["policy"] = event.policy if event.policy == "default" else event.policy.version
    data = {name: value for name, value in shown.items() if name != "signature"}
    return {name: value for name, value in fields.items() if isinstance(value, str)} | {"data": data}


def _parsed(row: LoggedRow) -> Event | None:
    try:
        return parse_event(row.body)
    except InvalidEvent:
        return None
