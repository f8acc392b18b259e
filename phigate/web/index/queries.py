"""The questions that the index answers. Each takes the database first, and runs on a thread of `Index.query`."""

from collections.abc import Collection
from sqlite3 import Connection
from typing import Annotated, Any, NamedTuple

import orjson
from pydantic import Field

from phigate.models.events import EVERY_WORLD
from phigate.models.wire import InvalidEvent, digest, event_data, parse_event

Data = dict[str, Any]

# An id can be used again once the gate has forgotten it, so an outcome ends only a decision from before it.
_OUTCOMES = (
    "FROM accepted_events AS o WHERE o.world = d.world AND subject = d.action AND type = 'outcome' AND o.at > d.at - 1"
)
_PENDING = f"pending AND latest AND NOT EXISTS (SELECT 1 {_OUTCOMES})"
_WAITING = f"{_PENDING} AND max(wait_until, d.at) > :now AND wait_until > :now"
_LAPSED = f"{_PENDING} AND max(wait_until, d.at) > :since AND wait_until <= :now AND status = 'ask'"
_DECISION = f"d.body, (SELECT o.body {_OUTCOMES} ORDER BY o.seq DESC LIMIT 1)"
_COPIES_TRIED = 64


class Selection(NamedTuple):
    """Which decisions are meant. `worlds` may hold `*`. Times are in seconds, and `until` is excluded."""

    worlds: Collection[str]
    action: str | None = None
    agent: str | None = None
    session: str | None = None
    tool: str | None = None
    status: str | None = None
    reason: str | None = None
    since: float = 0.0
    until: float = float("inf")

    def condition(self) -> str:
        """SQL over `decisions AS d`, which takes `values`."""
        terms = [_among(self.worlds), "d.at >= :since AND d.at < :until"]
        terms += [f"d.{name} = :{name}" for name in ("action", "agent", "session", "tool") if getattr(self, name)]
        if self.action and EVERY_WORLD in self.worlds:
            terms.append("d.world IN (SELECT world FROM worlds)")
        if self.status:
            terms.append(_STATUSES[self.status])
        if self.reason:
            terms.append(
                "d.seq IN (SELECT decision FROM reasons WHERE (code = :reason OR rule = :reason)"
                " AND at >= :since AND at < :until)"
            )
        return " AND ".join(terms)

    def values(self) -> Data:
        return self._asdict() | _worlds(self.worlds)


# `allowed` and `blocked` mean what they do in a decision. The first term of the others lets a partial index serve.
_STATUSES = {
    "allowed": "status IN ('allowed', 'wouldBlock')",
    "blocked": "status != 'allowed' AND status != 'wouldBlock'",
    "wouldBlock": "status != 'allowed' AND status = 'wouldBlock'",
    "ask": "status != 'allowed' AND status = 'ask'",
}


class Position(NamedTuple):
    """A decision's place in time order. It is the same in every worker's index, so any of them can go on from it."""

    at: float
    world: str
    action: str
    digest: str
    revision: Annotated[int, Field(ge=0, le=2**31)]


class Page(NamedTuple):
    decisions: list[Data]
    next: Position | None


class FirstRows(NamedTuple):
    """The first of some rows, and how many there are."""

    rows: list[Data]
    total: int


def search(db: Connection, selection: Selection, before: Position | None, limit: int) -> Page:
    """Each action's latest decision, newest first, with whether it succeeded."""
    condition, values = selection.condition(), selection.values() | {"limit": limit + 1}
    if before is not None:
        found = db.execute(
            "SELECT seq FROM decisions WHERE (at, world, action, digest, revision) = (?, ?, ?, ?, ?)", before
        ).fetchone()
        condition += " AND d.at <= :at AND (d.at, d.world, d.seq) < (:at, :before, :seq)"
        values |= {"at": before.at, "before": before.world, "seq": found[0] if found else 0}
    order = "ORDER BY d.at DESC, d.world DESC, d.seq DESC"
    rows = db.execute(
        f"SELECT {_DECISION}, d.at, d.world, action, digest, revision FROM decisions AS d WHERE seq IN"
        f" (SELECT seq FROM decisions AS d WHERE latest AND {condition} {order} LIMIT :limit) {order}",
        values,
    ).fetchall()
    following = Position(*rows[limit - 1][2:]) if len(rows) > limit else None
    return Page([_decision(body, outcome) for body, outcome, *_ in rows[:limit]], following)


def revisions(db: Connection, decision: Data) -> list[Data]:
    """The decisions on the same action before this one, oldest first."""
    rows = db.execute(
        "SELECT body, max(at) FROM decisions WHERE (world, action, digest) = (:world, :action, :digest)"
        " AND revision < :revision AND revision >= :revision - 20 GROUP BY revision ORDER BY revision",
        {field: decision[field] for field in ("world", "action", "digest", "revision")},
    )
    return [_decision(body) for body, _ in rows]


def count_waiting(db: Connection, worlds: Collection[str], now: float) -> int:
    found = db.execute(f"SELECT count(*) {_pending(worlds, _WAITING)}", _worlds(worlds) | {"now": now})
    return int(found.fetchone()[0])


def waiting(db: Connection, worlds: Collection[str], now: float, limit: int) -> FirstRows:
    """The actions whose agents wait for a person, the one with the least time left first."""
    return _list_pending(db, _pending(worlds, _WAITING), "", _worlds(worlds) | {"now": now, "limit": limit})


def lapsed(db: Connection, worlds: Collection[str], now: float, since: float, limit: int) -> FirstRows:
    """The unanswered asks for which no agent waits, newest first."""
    values = _worlds(worlds) | {"now": now, "since": since, "limit": limit}
    return _list_pending(db, _pending(worlds, _LAPSED), "DESC", values)


def proposal(db: Connection, decision: Data) -> Data | None:
    """The action or plan that was decided. Another event with the same id has another digest."""
    rows = db.execute(
        "SELECT body FROM events WHERE world = ? AND subject = ? AND type IN ('action', 'plan') ORDER BY seq LIMIT ?",
        (decision["world"], decision["action"], _COPIES_TRIED),
    )
    for (body,) in rows:
        try:
            event = parse_event(body)
        except InvalidEvent:
            continue
        if digest(event) == decision["digest"]:
            data: Data = orjson.loads(orjson.dumps(event_data(event), option=orjson.OPT_UTC_Z))
            return data
    return None


def latest_sent(db: Connection, world: str, session: str, limit: int) -> list[Data]:
    """A session's latest actions and plans, as they were sent."""
    rows = db.execute(
        "SELECT e.body FROM decisions AS d INDEXED BY decisions_by_session CROSS JOIN accepted_events AS e"
        " ON (e.world, e.subject) = (d.world, d.action) AND e.type IN ('action', 'plan')"
        " WHERE session = ? AND d.world = ? AND latest ORDER BY d.at DESC LIMIT ?",
        (session, world, limit),
    )
    return [orjson.loads(body) for (body,) in rows]


def result(db: Connection, decision: Data) -> Any:
    """What the action's outcome reported."""
    found = db.execute(
        "SELECT body FROM accepted_events WHERE (world, subject, type) = (?, ?, 'outcome') ORDER BY seq DESC LIMIT 1",
        (decision["world"], decision["action"]),
    ).fetchone()
    return orjson.loads(found[0]).get("result") if found else None


def last_said(db: Connection, world: str, session: str, kind: str, field: str) -> str | None:
    """A text field of the session's latest event of this kind that has one."""
    rows = db.execute(
        "SELECT body FROM accepted_events WHERE (world, subject, type) = (?, ?, ?) ORDER BY seq DESC LIMIT 1000",
        (world, session, kind),
    )
    return next((text for (body,) in rows if isinstance(text := orjson.loads(body).get(field), str)), None)


def spending(db: Connection, world: str, session: str) -> list[Data]:
    """A session's calls and what they were charged, by tool, the dearest first."""
    rows = db.execute(
        "SELECT tool, count(*), sum(status IN ('ask', 'blocked')), total(charged) FROM decisions"
        " INDEXED BY decisions_by_session WHERE session = ? AND world = ? AND latest AND NOT dry_run"
        " GROUP BY tool ORDER BY 4 DESC, 2 DESC, tool",
        (session, world),
    )
    return [dict(zip(("tool", "calls", "blocked", "charged"), row, strict=True)) for row in rows]


def fleet(db: Connection, worlds: Collection[str], now: float, name: str, offset: int, limit: int) -> FirstRows:
    """Worlds whose name holds `name`, worst first: by band, then by who waits, contradictions and Φ."""
    matching = f"{_among(worlds)} AND instr(lower(d.world), lower(:name))"
    values = _worlds(worlds) | {"now": now, "name": name, "offset": offset, "limit": limit}
    rows = db.execute(
        f"WITH queue AS MATERIALIZED (SELECT world, count(*) AS waits {_pending(worlds, _WAITING)} GROUP BY world)"
        f" SELECT body, coalesce(waits, 0), active FROM worlds AS d LEFT JOIN queue USING (world) WHERE {matching}"
        " ORDER BY gravity DESC, 2 DESC, contradictions DESC, score, world LIMIT :limit OFFSET :offset",
        values,
    )
    found = [orjson.loads(body) | {"waiting": waits, "active": active} for body, waits, active in rows]
    return FirstRows(found, db.execute(f"SELECT count(*) FROM worlds AS d WHERE {matching}", values).fetchone()[0])


def bands(db: Connection, worlds: Collection[str]) -> dict[str, int]:
    rows = db.execute(f"SELECT gravity, count(*) FROM worlds AS d WHERE {_among(worlds)} GROUP BY 1", _worlds(worlds))
    counts = dict(rows.fetchall())
    return {band: counts.get(gravity, 0) for gravity, band in enumerate(("healthy", "monitor", "pause"))}


def policy_versions(db: Connection, worlds: Collection[str]) -> dict[str, str]:
    rows = db.execute(f"SELECT world, body FROM worlds AS d WHERE {_among(worlds)}", _worlds(worlds))
    return {world: orjson.loads(body)["policyVersion"] for world, body in rows}


def rule_counts(db: Connection, worlds: Collection[str], since: float, limit: int) -> FirstRows:
    """How many actions each reason stood against, the commonest first. Dry runs and later revisions are left out."""
    effects = ("blocked", "ask", "wouldBlock", "warn")
    sums = ", ".join(f"sum(effect = '{effect}')" for effect in effects)
    rows = db.execute(
        f"SELECT code, nullif(rule, ''), {sums}, count(*) OVER () FROM reasons AS d"
        f" WHERE {_among(worlds)} AND at >= :since AND counted AND effect != 'allowed'"
        " GROUP BY code, rule ORDER BY count(*) DESC, code, rule LIMIT :limit",
        _worlds(worlds) | {"since": since, "limit": limit},
    ).fetchall()
    fields = ("code", "rule", "blocked", "asked", "wouldBlock", "warned")
    return FirstRows([dict(zip(fields, row[:-1], strict=True)) for row in rows], rows[0][-1] if rows else 0)


def action_counts(db: Connection, worlds: Collection[str], since: float) -> dict[str, int]:
    """The same actions, by the status of their first decision."""
    rows = db.execute(
        f"SELECT status, count(*) FROM decisions AS d WHERE {_among(worlds)} AND at >= :since"
        " AND revision = 1 AND NOT dry_run GROUP BY status",
        _worlds(worlds) | {"since": since},
    )
    return dict(rows.fetchall())


def coherence(db: Connection, world: str, limit: int) -> list[bytes]:
    """A world's latest Φ updates, oldest first."""
    rows = db.execute("SELECT body FROM coherence WHERE world = ? ORDER BY at DESC, seq DESC LIMIT ?", (world, limit))
    return [body for (body,) in rows][::-1]


def oldest(db: Connection) -> float | None:
    """The time of the first decision that the index holds."""
    at: float | None = db.execute("SELECT min(at) FROM decisions").fetchone()[0]
    return at


def _among(worlds: Collection[str]) -> str:
    """SQL that holds for the rows of a table `d` in these worlds. It takes the values of `_worlds`."""
    if EVERY_WORLD in worlds:
        return "TRUE"
    return "d.world = :world" if len(worlds) == 1 else "d.world IN (SELECT value FROM json_each(:worlds))"


def _worlds(worlds: Collection[str]) -> Data:
    return {"world": next(iter(worlds), None), "worlds": orjson.dumps(list(worlds)).decode()}


def _pending(worlds: Collection[str], condition: str) -> str:
    return f"FROM decisions AS d INDEXED BY decisions_pending WHERE {_among(worlds)} AND {condition}"


def _list_pending(db: Connection, source: str, direction: str, values: Data) -> FirstRows:
    rows = db.execute(f"SELECT d.body {source} ORDER BY max(wait_until, d.at) {direction} LIMIT :limit", values)
    return FirstRows(
        [_decision(body) for (body,) in rows], db.execute(f"SELECT count(*) {source}", values).fetchone()[0]
    )


def _decision(body: bytes, outcome: bytes | None = None) -> Data:
    """A result can be large, and may need redacting, so the outcome comes without it."""
    decision: Data = orjson.loads(body)
    if ended := (decision.get("outcome") if outcome is None else orjson.loads(outcome)):
        decision["outcome"] = {"ok": ended["ok"] if isinstance(ended.get("ok"), bool) else None}
    return decision
