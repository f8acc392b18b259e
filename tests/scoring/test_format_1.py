"""What the first release stored opens whole, and decides on."""

from datetime import datetime

import orjson
import pytest

from phigate.models.policy.model import Policy
from phigate.scoring import views
from phigate.scoring.engine import Engine
from phigate.scoring.state import format_1
from phigate.scoring.state.encoding import EVERYTHING
from phigate.scoring.state.store import DictStore, write
from tests import format_1 as stored
from tests.scoring.fleet import Fleet, belief, codes, deploy, drop
from tests.scoring.test_records import busy_log, restore

STATE = [(key, value) for key, value in stored.records("changelog") if key.startswith(b"[")]
DECISIONS = {decision["action"]: decision for decision in (orjson.loads(it) for _, it in stored.records("decisions"))}
AFTER_A_RANDOM_LOG = [
    tuple(line.split(b"\t")) for line in stored.SNAPSHOT.with_name("random.tsv").read_bytes().splitlines()
]


@pytest.fixture
def fleet():
    fleet = Fleet()
    fleet.engine = restore(Engine(), STATE)
    fleet.now = datetime.fromisoformat(DECISIONS["last"]["at"]).timestamp() + 1
    return fleet


def test_every_event_is_still_a_repeat_and_every_action_gets_its_stored_decision(fleet):
    for _, raw in stored.records("events"):
        fleet.send_bytes(raw)
    again = {decision.action: decision for decision in fleet.decisions}
    assert {name: (it.status, it.revision, it.digest) for name, it in again.items()} == {
        name: (it["status"], it["revision"], it["digest"]) for name, it in DECISIONS.items()
    }
    assert again["approved"].revision == 2
    assert not fleet.rejects


def test_an_action_with_no_outcome_yet_stands_and_is_not_in_doubt(fleet):
    assert fleet.act(reliesOn=[belief("deployment:last", "status")])
    fleet.send("outcome", action="last", ok=False)
    assert fleet.values("deployment:last") == {}


def test_outcomes_that_came_stay_final(fleet):
    fleet.send("outcome", action="succeeded", ok=False)
    assert "has already succeeded" in fleet.rejects[0].reason
    assert not fleet.act(deploy(1, "succeeded"))
    assert fleet.act(deploy(2, "failed"))
    assert fleet.act(deploy(3, "dry"))


def test_an_open_lease_still_holds_and_lets_in_what_it_set_aside_when_it_fails(fleet):
    assert "leased" in fleet.act(drop("deployment:leased")).reasons[0].message
    fleet.send("outcome", action="leased", ok=False)
    assert fleet.values("deployment:leased") == {"status": "retired"}


def test_an_open_lease_runs_out_on_time_in_a_quiet_world(fleet):
    fleet.now += 3600
    assert "w" in fleet.engine.due(fleet.now)
    fleet.send("tick")
    assert [alert.action for alert in fleet.alerts if alert.kind == "lease"] == ["leased"]


def test_a_lease_that_ran_out_is_in_doubt_until_its_outcome(fleet):
    needing = {"reliesOn": [belief("deployment:lapsed", "status", value="active")]}
    assert not fleet.act(**needing)
    assert not fleet.act(deploy(1, "lapsed"))
    fleet.send("outcome", action="lapsed", ok=True)
    assert fleet.act(**needing)


def test_a_blocked_action_can_be_approved(fleet):
    for action in ("standing", "approved"):
        fleet.send("outcome", action=action, ok=False)
    fleet.send("approve", action="blocked", by="operator")
    assert (fleet.decisions[-1].status, fleet.decisions[-1].revision) == ("allowed", 2)
    assert fleet.values("deployment:blocked")["status"] == "active"


def test_sessions_branches_edges_and_contradictions_are_there(fleet):
    assumed = {"reliesOn": [belief("flag:beta", "on", value=True)]}
    assert fleet.act(session="on-branch", **assumed).world_state.branch_depth == 1
    assert "missing" in codes(fleet.act(**assumed))
    assert "closed" in codes(fleet.act(session="closed"))
    assert "dependency" in codes(fleet.act(drop("database:main"), dryRun=True))
    assert [claim.value for claim in views.contradiction_views(fleet.world)[0].claims] == [1, 9]
    assert fleet.world.sessions.get("last").spent == pytest.approx(1000 - DECISIONS["last"]["budgetLeft"])


def test_the_default_policy_and_a_worlds_own_are_in_force(fleet):
    assert fleet.act(deploy(1), world="own").would_block
    assert fleet.act(deploy(1), world="new")
    assert not fleet.act(deploy(2), world="new")


def test_the_state_after_a_random_log_keeps_every_claim_and_decision_and_expires_whole():
    engine = restore(Engine(), AFTER_A_RANDOM_LOG)
    world, kinds = engine.worlds["w"], set()
    for key, value in AFTER_A_RANDOM_LOG:
        (name, kind, *about), fields = orjson.loads(key), orjson.loads(value)[1:]
        kinds.add(kind)
        if kind == "claims":
            assert [list(claim.row()[:8]) for claim in world.cell(*about)] == fields[0]
        elif kind == "id" and name == "w" and fields[2:]:
            assert orjson.loads(engine.decision("w", about[0])) == fields[2]
    assert len(kinds) == 10
    for event, _ in busy_log(0, 200):
        engine.step(event.model_copy(update={"id": f"later-{event.id}"}), world.now + 1)
    fleet = Fleet()
    fleet.engine, fleet.now = engine, world.now
    for _ in range(2):
        fleet.wait(200 * 86_400)
    assert not [key for key, _ in engine.dump() if key.startswith((b'["w","session"', b'["w","agent"'))]
    assert len(list(world.history.latest())) == len(world.undos.open)


@pytest.mark.parametrize("state", [STATE, AFTER_A_RANDOM_LOG], ids=["scenario", "random"])
def test_an_upgrade_that_is_broken_off_after_each_write_ends_as_a_whole_one_does(state, monkeypatch):
    whole, store, writes = list(restore(Engine(), state).dump()), DictStore(), 0
    write(store, state)
    monkeypatch.setattr(format_1, "_RECORDS_AT_ONCE", 5)
    while changes := next(format_1.upgrade(store, Policy()), None):
        write(store, changes)
        writes += 1
    assert writes > 5
    assert list(store.range(*EVERYTHING)) == whole
