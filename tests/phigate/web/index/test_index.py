"""The writer and the queries, on records written by hand."""

import math
import sqlite3
from datetime import UTC, datetime

import orjson
import pytest

from phigate.models.wire import digest, parse_event
from phigate.web.index import queries
from phigate.web.index.queries import Selection
from phigate.web.index.writer import Bounds, IndexWriter
from phigate.web.log import Logged, Stretch

NOW = 1_800_000_000.0
ALL = ["*"]


def iso(at):
    return datetime.fromtimestamp(at, UTC).isoformat()


def sent(kind, at=NOW, **fields):
    return Logged("events", at, orjson.dumps({"type": kind, "world": "w", "id": "e", **fields}))


def decided(action, at=NOW, status="blocked", wait=None, **fields):
    reasons = [{"code": "rule", "rule": "big"}] * 2 if status == "blocked" else []
    body = {"world": "w", "action": action, "digest": "d", "revision": 1, "status": status, "reasons": reasons}
    return Logged("decisions", at, orjson.dumps(body | {"at": iso(at), "waitUntil": wait and iso(NOW + wait)} | fields))


def rejected(at, reason="action: a is another agent's"):
    return Logged("rejects", at, orjson.dumps({"world": "w", "id": "e", "reason": reason, "at": iso(at)}))


@pytest.fixture
def index(tmp_path):
    """index(*records) writes them, and returns the database."""
    writer = IndexWriter(tmp_path / "index.sqlite", Bounds(seconds=3600, bytes=1 << 20))
    database = sqlite3.connect(tmp_path / "index.sqlite")

    def write(*records):
        writer.write(Stretch(list(records), {"at": len(records)}, True))
        return database

    write.writer = writer
    yield write
    database.close()
    writer.close()


def queue(db):
    return [decision["action"] for decision in queries.waiting(db, ALL, NOW, 10).rows]


def test_the_queue_holds_only_blocks_that_an_agent_waits_on_and_a_person_can_lift(index):
    db = index(
        decided("later", wait=60),
        decided("sooner", wait=5),
        decided("never waited"),
        decided("gave up", at=NOW - 9, wait=-1),
        decided("asked", at=NOW - 9, wait=-1, ask=True),
        decided("dry run", wait=60, dryRun=True),
        decided("forbidden", wait=60, reasons=[{"code": "rule", "final": True}]),
        decided("approved", wait=60),
        decided("approved", status="allowed", revision=2),
        decided("approved", wait=60),
        decided("ended", wait=60),
        sent("outcome", action="ended", ok=False),
    )
    assert queue(db) == ["sooner", "later"]
    assert queries.count_waiting(db, ALL, NOW) == 2
    assert [decision["action"] for decision in queries.lapsed(db, ALL, NOW, NOW - 60, 10).rows] == ["asked"]


def test_a_search_for_a_rule_finds_the_actions_that_a_person_has_answered(index):
    db = index(
        *(decided(action, ask=True) for action in ("approved", "denied", "open")),
        decided("approved", at=NOW + 1, status="allowed", revision=2),
        decided("denied", at=NOW + 2, revision=2, reasons=[{"code": "denied"}]),
    )
    found = queries.search(db, Selection(ALL, reason="big"), None, 10).decisions
    assert [(each["action"], each["revision"]) for each in found] == [("denied", 2), ("approved", 2), ("open", 1)]
    assert [(row["rule"], row["asked"]) for row in queries.rule_counts(db, ALL, 0, 10).rows] == [("big", 3)]


def test_a_copy_counts_once_and_can_only_lengthen_the_wait(index):
    db = index(decided("a", wait=-1), decided("a", wait=60), decided("a", wait=-1))
    assert queue(db) == ["a"]
    assert [(row["rule"], row["blocked"]) for row in queries.rule_counts(db, ALL, 0, 10).rows] == [("big", 1)]


@pytest.mark.parametrize("order", [1, -1])
def test_an_outcome_that_the_gate_refused_ends_nothing(index, order):
    db = index(decided("a", wait=60), *[sent("outcome", NOW + 1, action="a", ok=False), rejected(NOW + 1)][::order])
    assert queue(db) == ["a"]
    assert queue(index(sent("outcome", NOW + 2, action="a", ok=False))) == []


def test_an_old_outcome_does_not_end_a_new_action_with_the_same_id(index):
    assert queue(index(sent("outcome", NOW - 90_000, action="a", ok=True), decided("a", wait=60))) == ["a"]


def test_the_proposal_is_the_one_that_was_decided_and_not_another_with_its_id(index):
    first, real, last = (sent("action", session="s", agent="x", name="pay", args={"n": n}) for n in range(3))
    decision = {"world": "w", "action": "e", "digest": digest(parse_event(real.body))}
    assert queries.proposal(index(sent("action"), first, real, last), decision)["args"] == {"n": 1}


@pytest.mark.parametrize(
    "body", [b"", b"\xff", b"[]", b"7", b'{"type": 1}', b'{"type": "action", "world": {}, "id": [], "revision": 1e99}']
)
def test_garbage_in_any_topic_is_passed_over(index, body):
    junk = [Logged(topic, NOW, body) for topic in ("events", "decisions", "coherence", "alerts", "rejects")]
    assert queue(index(*junk, decided("a", wait=60))) == ["a"]


def test_pages_hold_each_action_once_when_many_share_a_time(index):
    db = index(*(decided(f"a{n}", at=NOW + n // 10, world=f"w{n % 3}") for n in range(40)))
    found, before = [], None
    for _ in range(6):
        decisions, before = queries.search(db, Selection(ALL), before, 7)
        found += decisions
        index(decided(f"newer {len(found)}", at=NOW + 99))
    assert before is None
    assert sorted(decision["action"] for decision in found) == sorted(f"a{n}" for n in range(40))
    assert [decision["at"] for decision in found] == sorted((decision["at"] for decision in found), reverse=True)


def test_a_world_whose_last_update_has_left_the_log_is_listed_by_its_decisions(index):
    def standing(band):
        return {"band": band, "coherenceScore": 0.7, "worldState": {"contradictions": 0}}

    def fleet(db):
        return [(row["band"], row["active"]) for row in queries.fleet(db, ALL, NOW, "", 0, 10).rows]

    assert fleet(index(decided("a", **standing("monitor")))) == [("monitor", NOW)]
    update = orjson.dumps({"world": "w", "at": iso(NOW + 60), **standing("pause")})
    assert fleet(index(Logged("coherence", NOW + 60, update), sent("tick", NOW + 60))) == [("pause", NOW)]


def test_the_oldest_records_go_when_they_are_too_old_or_too_many(index):
    db = index(decided("old", at=NOW - 4000), decided("young"))
    index.writer.tidy(NOW)
    assert queries.oldest(db) == NOW
    index(*(decided(f"a{n}", at=NOW + n, padding="x" * 500) for n in range(3000)))
    index.writer.tidy(NOW)
    kept = queries.search(db, Selection(ALL, until=math.inf), None, 3000).decisions
    assert 300 < len(kept) < 2000
    assert kept[0]["action"] == "a2999"
    assert queries.rule_counts(db, ALL, 0, 10).rows[0]["blocked"] == len(kept)
