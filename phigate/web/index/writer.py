"""Turns the log's records into rows. A stretch and its cursor are one transaction, so a crash repeats nothing."""

import sqlite3
import zlib
from codecs import BOM_UTF8
from datetime import datetime
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from phigate.web.index.decisions import is_approvable, status_of
from phigate.web.log import Logged, Stretch

SCHEMA = files(__package__).joinpath("schema.sql").read_text(encoding="utf-8")
_VERSION = zlib.crc32(SCHEMA.encode()) >> 1
_GRAVITY = {"healthy": 0, "monitor": 1, "pause": 2}
_SUBJECTS = {
    **dict.fromkeys(("action", "plan", "policy", "resolve", "halt", "resume"), "id"),
    **dict.fromkeys(("outcome", "approve", "deny"), "action"),
    **dict.fromkeys(("session", "message"), "session"),
}
_UNREAD_RESULT = "result: the outcome is recorded"
_OF_ACTION = "world = ? AND action = ? AND digest = ?"
_TIMED_TABLES = ("events", "decisions", "rejects", "coherence")
_DROPPED_AT_ONCE = 5000


class Bounds(NamedTuple):
    """The index drops its oldest records to stay within both."""

    seconds: int = 7 * 86_400
    bytes: int = 2 << 30


class OtherSchema(sqlite3.DatabaseError):
    """The file was written by another release."""


class IndexWriter:
    """The only one that writes the file. Raises sqlite3.Error."""

    def __init__(self, path: Path, bounds: Bounds) -> None:
        self._bounds = bounds
        self._db = sqlite3.connect(path)
        try:
            self._prepare()
        except sqlite3.Error:
            self._db.close()
            raise

    @property
    def cursor(self) -> Any:
        return orjson.loads(self._db.execute("SELECT cursor FROM progress").fetchone()[0])

    def write(self, stretch: Stretch) -> None:
        adders = {
            "events": self._add_event,
            "decisions": self._add_decision,
            "coherence": self._add_update,
            "rejects": self._add_reject,
        }
        active: dict[str, float] = {}
        with self._db:
            for record in stretch.records:
                if record.topic not in adders:
                    continue
                try:
                    body = record.body.removeprefix(BOM_UTF8)
                    adders[record.topic](record._replace(body=body), data := orjson.loads(body))
                    if record.topic == "events" and data["type"] != "tick":
                        active[str(data["world"])] = record.at
                except (ValueError, LookupError, TypeError, AttributeError, OverflowError):
                    # Anyone may write anything to the events topic. The gate's reject says what was wrong with it.
                    continue
            self._db.executemany(
                "UPDATE worlds SET active = max(active, ?) WHERE world = ?", [(at, w) for w, at in active.items()]
            )
            self._db.execute("UPDATE progress SET cursor = ?", [orjson.dumps(stretch.cursor)])
            if stretch.lost_before is not None:
                self._note_loss(stretch.lost_before)

    def tidy(self, now: float) -> None:
        """Drops what is past the bounds, and keeps the query planner's statistics in step with the tables."""
        self._drop_before(now - self._bounds.seconds)
        while self._used_bytes() > self._bounds.bytes and (cut := self._next_cut()) is not None:
            self._drop_before(cut)
        with self._db:
            self._db.execute("DELETE FROM worlds WHERE active < ?", [now - self._bounds.seconds])
        self._db.execute("ANALYZE")

    def close(self) -> None:
        self._db.close()

    def _prepare(self) -> None:
        # A power cut may lose the last transactions, which are then read again, but cannot damage the file.
        self._db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA cache_size = -32000;"
            "PRAGMA wal_autocheckpoint = 8000; PRAGMA journal_size_limit = 67108864; PRAGMA analysis_limit = 1000;"
        )
        (version,) = self._db.execute("PRAGMA user_version").fetchone()
        if version == 0:
            self._db.executescript(f"BEGIN; {SCHEMA} PRAGMA user_version = {_VERSION}; COMMIT;")
        elif version != _VERSION:
            raise OtherSchema("the index was written by another release")

    def _add_event(self, record: Logged, event: dict[str, Any]) -> None:
        kind = event["type"].lower()
        if kind in _SUBJECTS:
            self._db.execute(
                "INSERT INTO events (at, world, type, id, subject, body) VALUES (?, ?, ?, ?, ?, ?)",
                (record.at, str(event["world"]), kind, str(event["id"]), str(event[_SUBJECTS[kind]]), record.body),
            )

    def _add_decision(self, record: Logged, decision: dict[str, Any]) -> None:
        at, status, dry_run = _seconds(decision["at"]), status_of(decision), bool(decision.get("dryRun"))
        wait_until = _seconds(decision["waitUntil"]) if decision.get("waitUntil") else 0.0
        pending = bool(wait_until or status == "ask") and is_approvable(decision)
        key = (str(decision["world"]), str(decision["action"]), str(decision["digest"]), int(decision["revision"]))
        names = (_name(decision, "session"), _name(decision, "agent"), _name(decision, "name"))
        added = self._db.execute(
            "INSERT OR IGNORE INTO decisions (world, action, digest, revision, at, session, agent, tool, status,"
            " dry_run, charged, pending, wait_until, body) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (*key, at, *names, status, dry_run, float(decision.get("charged", 0)), pending, wait_until, record.body),
        )
        if not added.rowcount:
            # A copy. It is news only if the agent now waits for longer.
            self._db.execute(
                "UPDATE decisions SET pending = ?, wait_until = ?, body = ?"
                f" WHERE {_OF_ACTION} AND revision = ? AND at = ? AND wait_until < ?",
                (pending, wait_until, record.body, *key, at, wait_until),
            )
            return
        counted = decision["revision"] == 1 and not dry_run
        for effect, reasons in ((status, decision["reasons"]), ("warn", decision.get("warnings", ()))):
            for reason in reasons:
                self._db.execute(
                    "INSERT OR IGNORE INTO reasons VALUES (?, ?, ?, ?, ?, ?, ?)",
                    (added.lastrowid, str(reason["code"]), _name(reason, "rule") or "", effect, at, key[0], counted),
                )
        if decision["revision"] > 1:
            self._supersede(key, added.lastrowid, at)
        if not any(reason["code"] == "invalid" for reason in decision["reasons"]):
            # A steady world publishes no Φ updates, so its last may have left the log. Any update replaces this row.
            self._db.execute(
                "INSERT OR IGNORE INTO worlds VALUES (?, 0, ?, ?, ?, ?, ?)",
                (key[0], at, *_standing(decision), record.body),
            )

    def _supersede(self, key: tuple[str, str, str, int], seq: int | None, at: float) -> None:
        """A later revision inherits the reasons, so a search for a rule still finds what a person has answered."""
        earlier = f"{_OF_ACTION} AND revision < ?"
        self._db.execute(f"UPDATE decisions SET latest = 0 WHERE {earlier}", key)
        self._db.execute(
            "INSERT OR IGNORE INTO reasons SELECT ?, code, rule, effect, ?, world, FALSE FROM reasons"
            f" WHERE decision IN (SELECT seq FROM decisions WHERE {earlier})",
            (seq, at, *key),
        )

    def _add_update(self, record: Logged, update: dict[str, Any]) -> None:
        at, world = _seconds(update["at"]), str(update["world"])
        if world == "*" or update.get("receipt"):
            return
        self._db.execute("INSERT INTO coherence (at, world, body) VALUES (?, ?, ?)", (at, world, record.body))
        self._db.execute(
            "INSERT INTO worlds VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET"
            " (at, gravity, score, contradictions, body) = (excluded.at, excluded.gravity, excluded.score,"
            " excluded.contradictions, excluded.body) WHERE excluded.at >= at",
            (world, at, at, *_standing(update), record.body),
        )

    def _add_reject(self, _: Logged, reject: dict[str, Any]) -> None:
        refused = not reject["reason"].startswith(_UNREAD_RESULT)
        summary = {field: reject.get(field) for field in ("world", "id", "reason", "size", "at")}
        self._db.execute(
            "INSERT OR IGNORE INTO rejects (at, world, id, refused, body) VALUES (?, ?, ?, ?, ?)",
            (
                _seconds(reject["at"]),
                _name(reject, "world") or "",
                _name(reject, "id") or "",
                refused,
                orjson.dumps(summary),
            ),
        )

    def _used_bytes(self) -> int:
        pages, free, size = (
            int(self._db.execute(f"PRAGMA {name}").fetchone()[0])
            for name in ("page_count", "freelist_count", "page_size")
        )
        return (pages - free) * size

    def _next_cut(self) -> float | None:
        """A time before which there is a batch of rows to drop, or None if there are no rows."""
        for rows in (_DROPPED_AT_ONCE, _DROPPED_AT_ONCE // 100, 0):
            times = [
                at
                for table in _TIMED_TABLES
                for (at,) in self._db.execute(f"SELECT at FROM {table} ORDER BY at LIMIT 1 OFFSET ?", [rows])
            ]
            if times:
                return float(min(times)) + 0.001
        return None

    def _drop_before(self, cut: float) -> None:
        with self._db:
            dropped = sum(self._db.execute(f"DELETE FROM {t} WHERE at < ?", [cut]).rowcount for t in _TIMED_TABLES)
            if dropped:
                self._note_loss(cut)

    def _note_loss(self, before: float) -> None:
        self._db.execute("UPDATE progress SET dropped_before = max(coalesce(dropped_before, 0), ?)", [before])


def _standing(message: dict[str, Any]) -> tuple[int, float, int]:
    """What ranks a world on the fleet page, from a Φ update or a decision."""
    return _GRAVITY[message["band"]], float(message["coherenceScore"]), int(message["worldState"]["contradictions"])


def _seconds(moment: str) -> float:
    return datetime.fromisoformat(moment).timestamp()


def _name(message: dict[str, Any], field: str) -> str | None:
    return None if (name := message.get(field)) is None else str(name)
