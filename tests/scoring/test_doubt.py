import pytest

from tests.scoring.fleet import Fleet, belief, codes, deploy, drop, put

DAY = 86_400
BACKUPS = {
    "backup": {"lease": 300, "effects": [put("db:main", backedUp=True)]},
    "drop": {"entities": {"db": "db:main"}, "rules": [{"id": "backed-up", "require": "db.backedUp"}]},
}
ACCOUNT = {"entities": {"account": "account:1"}}
BANK = {
    "deposit": ACCOUNT | {"lease": 60, "effects": [put("account:1", balance="${account.balance + args.amount}")]},
    "withdraw": ACCOUNT | {"effects": [put("account:1", balance="${account.balance - args.amount}")]},
}
OVERDRAFT = {"id": "overdraft", "severity": "critical", "kind": "account", "never": "self.balance < 0"}


def stop_in_doubt(fleet, how):
    fleet.claim("deployment:1", service="api", status="active")
    stop = fleet.act(put("deployment:1", status="stopped"), lease=0 if how == "unknown, with no lease" else 60)
    fleet.wait(61) if how == "ran out" else fleet.end(stop, ok=None)
    return stop


@pytest.fixture
def service(fleet):
    fleet.claim("db:1", up=True)
    fleet.claim("service:1", up=True)
    fleet.link("service:1", "REQUIRES", "db:1")
    return fleet


@pytest.mark.parametrize("how", ["ran out", "unknown", "unknown, with no lease"])
def test_capacity_that_may_not_be_free_stays_taken_until_someone_looks(fleet, how):
    stop = stop_in_doubt(fleet, how)
    (reason, *_) = fleet.act(deploy(2)).reasons
    assert (reason.rule, reason.waits_for) == ("one-deployment", [stop.action])
    assert reason.remedy.startswith("read deployment:1 again")
    fleet.claim("deployment:1", status="stopped")
    assert fleet.act(deploy(2))


@pytest.mark.parametrize(("ok", "status"), [(True, "stopped"), (False, "active")])
def test_a_real_outcome_ends_doubt_however_late(fleet, ok, status):
    stop = stop_in_doubt(fleet, "unknown")
    fleet.wait(3 * DAY)
    assert not fleet.act(deploy(2))
    fleet.end(stop, ok)
    assert (fleet.values("deployment:1")["status"], fleet.act(deploy(2)).allowed, fleet.rejects) == (status, ok, [])


def test_a_claim_that_was_observed_during_the_lease_ends_no_doubt_whenever_it_arrives(fleet):
    fleet.act(deploy(1), lease=60)
    fleet.claim("deployment:1", status="pending")
    fleet.wait(61)
    fleet.claim("deployment:1", status="pending", options={"observedAt": "2026-01-05T10:00:59Z"})
    assert not fleet.act(deploy(2))
    fleet.claim("deployment:1", status="pending")
    assert fleet.act(deploy(2))


def test_a_claim_that_was_set_aside_may_be_the_truth(fleet):
    fleet.claim("deployment:1", service="api", status="idle")
    fleet.act(put("deployment:1", status="paused"), lease=60)
    fleet.claim("deployment:1", status="active")
    assert not fleet.act(deploy(2))


def test_a_weak_source_ends_no_doubt(fleet):
    stop_in_doubt(fleet, "ran out")
    fleet.claim("deployment:1", "web", status="stopped")
    assert not fleet.act(deploy(2))


def test_after_the_lease_a_write_is_no_conflict_and_its_success_ends_the_doubt(fleet):
    stop_in_doubt(fleet, "ran out")
    retry = fleet.act(put("deployment:1", status="stopped"), lease=60)
    assert retry
    fleet.end(retry, ok=True)
    assert fleet.act(deploy(2))


def test_a_tools_rule_must_hold_without_what_is_not_confirmed():
    fleet = Fleet(tools=BACKUPS)
    fleet.claim("db:main", backedUp=False)
    backup = fleet.act(name="backup")
    assert [(reason.rule, reason.waits_for) for reason in fleet.act(name="drop").reasons] == [
        ("backed-up", [backup.action])
    ]
    fleet.end(backup, ok=True)
    assert fleet.act(name="drop")


def test_a_belief_must_hold_without_what_is_not_confirmed(fleet):
    fleet.claim("db:1", backedUp=True)
    fleet.wait(100)
    backup = fleet.act(put("db:1", backedUp=True), lease=60)
    assert fleet.act(reliesOn=[belief("db:1", "backedUp", value=True)])
    assert fleet.act(reliesOn=[belief("db:1", "backedUp", maxAge=60)]).reasons[0].waits_for == [backup.action]


def test_effects_that_build_on_a_value_in_doubt_are_tried_both_ways_and_stay_unknown_until_it_is_confirmed():
    fleet = Fleet(tools=BANK, constraints=[OVERDRAFT])
    fleet.claim("account:1", balance=50)
    deposit = fleet.act(name="deposit", args={"amount": 100})
    fleet.wait(61)
    assert fleet.act(name="withdraw", args={"amount": 80}).reasons[0].waits_for == [deposit.action]
    fleet.end(fleet.act(name="withdraw", args={"amount": 30}), ok=True)
    assert "read balance of account:1 again" in fleet.act(name="withdraw", args={"amount": 80}).reasons[0].remedy
    fleet.end(deposit, ok=True)
    assert fleet.act(name="withdraw", args={"amount": 80})


def test_many_retries_of_one_write_are_tried_but_too_many_different_ones_fail_closed():
    fleet = Fleet(budget="off", riskWeights={"exposure": 0}, tools=BACKUPS, unknownTools="score")
    fleet.claim("db:main", backedUp=True)
    for _ in range(64):
        fleet.end(fleet.act(name="backup"), ok=None)
    assert fleet.act(name="drop")
    fleet.end(fleet.act(name="backup"), ok=None)
    assert codes(fleet.act(name="drop")) == ["unscorable"]


def test_a_success_after_a_failure_applies_the_effects_again_with_an_alert(fleet):
    late = fleet.act(put("refund:1", amount=400), lease=60)
    fleet.end(late, ok=False)
    fleet.end(late, ok=True)
    assert ([alert.kind for alert in fleet.alerts], fleet.rejects) == (["late"], [])
    assert not fleet.act(put("refund:2", amount=400))
    assert fleet.act(put("refund:1", amount=400), lease=60, id=late.action).outcome.ok is True


@pytest.mark.parametrize(("first", "second"), [(True, False), (True, None), (False, None)])
def test_an_outcome_cannot_be_taken_back(fleet, first, second):
    action = fleet.act(deploy(1))
    fleet.end(action, first)
    fleet.end(action, second)
    assert "has already" in fleet.rejects[0].reason


def test_a_tool_can_have_every_failure_taken_as_unknown():
    fleet = Fleet(tools={"deploy": {"onError": "unknown", "effects": [deploy("${args.n}")]}})
    first = fleet.act(name="deploy", args={"n": 1})
    fleet.end(first, ok=False)
    assert fleet.act(name="deploy", args={"n": 2}).reasons[0].waits_for == [first.action]


@pytest.mark.parametrize("relation", ["REQUIRES", "DEPENDS_ON"])
def test_an_edge_protects_its_target_until_the_delete_of_its_dependent_is_confirmed(fleet, relation):
    fleet.claim("db:1", up=True)
    fleet.claim("service:1", up=True)
    fleet.link("service:1", relation, "db:1")
    deleting = fleet.act(drop("service:1"), lease=60)
    fleet.wait(3 * DAY)
    assert fleet.act(drop("db:1")).reasons[0].waits_for == [deleting.action]
    fleet.end(deleting, ok=True)
    assert fleet.act(drop("db:1"))


def test_a_condition_must_hold_in_each_ending(fleet):
    fleet.claim("db:1", replicas=1, primary=True)
    fleet.claim("service:1", up=True)
    fleet.link("service:1", "REQUIRES", "db:1", when="self.primary || self.replicas > 1")
    scaling = fleet.act(put("db:1", replicas=3), lease=60)
    assert fleet.act(put("db:1", primary=False)).reasons[0].waits_for == [scaling.action]


@pytest.mark.parametrize("by", ["one action", "two actions", "events"])
def test_requirements_come_back_with_a_deleted_entity(service, by):
    if by == "events":
        service.send("delete", entity="service:1")
        service.claim("service:1", up=True)
    else:
        effects = [drop("service:1"), put("service:1", up=True)]
        for part in [effects] if by == "one action" else [effects[:1], effects[1:]]:
            service.end(service.act(*part), ok=True)
    assert codes(service.act(drop("db:1"))) == ["dependency"]


def test_an_action_cannot_shed_a_requirement_by_way_of_a_delete(service):
    unlink = {"op": "unlink", "from": "service:1", "relation": "REQUIRES", "to": "db:1"}
    assert not service.act(drop("service:1"), drop("db:1"), put("service:1", up=True))
    service.end(service.act(drop("service:1")), ok=True)
    assert not service.act(unlink)
    assert service.act(drop("db:1"))
    assert not service.act(put("service:1", up=True))


@pytest.mark.parametrize("by", ["unlink", "time"])
def test_a_suspended_requirement_ends(service, by):
    service.end(service.act(drop("service:1")), ok=True)
    if by == "time":
        service.wait(DAY + 1)
    else:
        service.send("unlink", **{"from": "service:1", "relation": "REQUIRES", "to": "db:1"})
    service.claim("service:1", up=True)
    assert service.act(drop("db:1"))


def test_a_critical_violation_may_be_repaired_or_left_but_not_built_on():
    frozen = {"id": "frozen", "severity": "critical", "kind": "account", "never": "self.frozen && self.withdrawn > 0"}
    fleet = Fleet(constraints=[frozen])
    fleet.claim("account:1", frozen=True, withdrawn=1)
    assert fleet.act(put("account:1", withdrawn=900)).reasons[0].rule == "frozen"
    assert fleet.act(put("account:1", note="call back", withdrawn=1))
    assert fleet.act(put("account:1", frozen=False, withdrawn=900))


@pytest.mark.parametrize(
    ("values", "allowed"), [({"region": "eu"}, True), ({"region": "us"}, False), ({"a": 1}, False)]
)
def test_a_must_rule_is_broken_by_a_missing_attribute(values, allowed):
    fleet = Fleet(constraints=[{"id": "eu", "severity": "critical", "kind": "bucket", "must": 'self.region == "eu"'}])
    assert fleet.act(put("bucket:1", **values)).allowed is allowed


@pytest.mark.parametrize(("other", "allowed"), [(7.0, False), ("7", False), ("07", True), (True, True)])
def test_a_number_and_its_text_are_one_group(fleet, other, allowed):
    fleet.act(deploy(1, service=7))
    assert fleet.act(deploy(2, service=other)).allowed is allowed
