from datetime import UTC, datetime

import orjson
import pytest

from phigate.models.events import Approve, PolicyEvent, Resolve
from phigate.models.policy.model import Policy
from phigate.models.signing import sign
from phigate.models.wire import encode_event
from tests.scoring.fleet import LOCKED, POLICY, Fleet, belief, codes, deploy, put
from tests.scoring.random_logs import stamp


def test_an_approved_action_is_allowed_as_revision_2_and_applied_once(fleet):
    blocked = fleet.act(put("refund:1", amount=600), id="x")
    fleet.wait(600)
    approved = fleet.approve(blocked)
    assert (approved.allowed, approved.revision, approved.approval.by) == (True, 2, "operator")
    assert approved.digest == blocked.digest
    assert fleet.act(put("refund:1", amount=600), id="x") == approved
    fleet.approve(blocked)
    assert (fleet.values("refund:1"), fleet.rejects[0].reason) == ({"amount": 600}, "action: x is not blocked")


def test_ageing_claims_do_not_void_an_approval(fleet):
    fleet.claim("order:1", status="paid")
    blocked = fleet.act(put("refund:1", amount=600), reliesOn=[belief("order:1", "status")])
    fleet.wait(600)
    assert fleet.approve(blocked)


@pytest.mark.parametrize(
    "meanwhile",
    [
        lambda fleet: fleet.claim("refund:2", amount=50),
        lambda fleet: fleet.claim("order:1", status="refunded"),
        lambda fleet: fleet.claim("order:1", "web", status="refunded"),
        lambda fleet: fleet.wait(5000),
    ],
)
def test_a_reason_that_the_approver_did_not_see_blocks_again(fleet, meanwhile):
    fleet.claim("order:1", status="paid")
    blocked = fleet.act(put("refund:1", amount=600), reliesOn=[belief("order:1", "status", value="paid")])
    meanwhile(fleet)
    assert [(d.allowed, d.revision) for d in (fleet.approve(blocked), fleet.approve(blocked))] == [
        (False, 2),
        (True, 3),
    ]


def test_the_ageing_of_many_claims_counts_as_that_of_the_oldest(fleet):
    fleet.claim("order:1", a=1, b=1, c=1, d=1)
    blocked = fleet.act(put("refund:1", amount=600), reliesOn=[belief("order:1", name) for name in "abcd"])
    fleet.wait(300)
    assert fleet.approve(blocked)


def many_more_dependents(fleet):
    for number in range(2, 70):
        fleet.claim(f"app:{number}", up=True)
        fleet.link(f"app:{number}", "DEPENDS_ON", "refund:1")


@pytest.mark.parametrize(
    "meanwhile",
    [
        lambda fleet: fleet.link("app:1", "REQUIRES", "refund:1", when="self.amount < 10"),
        lambda fleet: fleet.claim("order:1", "probe", status="lost"),
        many_more_dependents,
    ],
)
def test_a_cause_that_has_grown_since_the_approver_saw_it_blocks_again(fleet, meanwhile):
    for entity in ("app:1", "refund:1"):
        fleet.claim(entity, amount=1)
    fleet.link("app:1", "DEPENDS_ON", "refund:1")
    fleet.claim("order:1", status="paid")
    fleet.claim("order:1", "web", status="open", options={"confidence": 0.1})
    blocked = fleet.act(put("refund:1", amount=600), reliesOn=[belief("order:1", "status")])
    meanwhile(fleet)
    assert [fleet.approve(blocked).allowed for _ in range(2)] == [False, True]


def test_a_budget_that_an_approval_overspent_allows_nothing_more():
    fleet = Fleet(budget=0.5)
    assert fleet.approve(fleet.act(reliesOn=[belief("order:1", "status")])).budget_left == 0
    assert codes(fleet.act()) == ["budget"]


def test_approving_a_rule_that_could_not_be_checked_does_not_approve_breaking_it():
    rule = {"id": "pending", "require": 'order.status == "pending"'}
    fleet = Fleet(tools={"cancel": {"entities": {"order": "order:${args.id}"}, "rules": [rule]}})
    blocked = fleet.act(name="cancel", args={"id": "1"})
    fleet.claim("order:1", status="shipped")
    assert [fleet.approve(blocked).allowed for _ in range(2)] == [False, True]


def test_no_approval_allows_an_action_that_its_agent_has_left(fleet):
    late = fleet.act(deploy(1), deadline=stamp(fleet.now - 1))
    assert codes(fleet.approve(late)) == ["deadline"]
    abandoned, dry = fleet.act(put("refund:1", amount=600)), fleet.act(put("refund:1", amount=600), dryRun=True)
    fleet.end(abandoned, ok=False)
    assert not fleet.approve(abandoned)
    assert not fleet.approve(dry)
    assert len(fleet.rejects) == 2


def test_a_new_policy_recomputes_violations_and_alerts_once(fleet):
    fleet.claim("service:1", replicas=1)
    strict = {"constraints": [{"id": "two", "severity": "critical", "kind": "service", "never": "self.replicas < 2"}]}
    fleet.send("policy", world="*", policy=strict)
    assert [(alert.kind, alert.band) for alert in fleet.alerts] == [("violation", "pause"), ("band", "pause")]
    fleet.send("policy", world="*", policy=strict | {"epsilon": 0.5})
    assert (len(fleet.alerts), fleet.act().world_state.violations) == (2, 1)


def test_a_worlds_own_policy_wins_over_the_default_until_it_is_given_up(fleet):
    fleet.send("policy", policy={"budget": 1})
    fleet.send("policy", world="*", policy={"budget": 2})
    assert (fleet.act().budget_left, fleet.act(world="other").budget_left) == (1, 2)
    fleet.send("policy", policy="default")
    assert fleet.act().budget_left == 2


def test_new_trust_changes_the_working_claim(fleet):
    fleet.claim("file:1", locked=False, modified=True)
    fleet.claim("file:1", "web", locked=True)
    fleet.send("policy", policy=POLICY | {"sources": {"monitor": 0.2}})
    assert (fleet.values("file:1")["locked"], fleet.act().world_state.violations) == (True, 1)


def test_an_invalid_policy_is_refused_and_the_old_one_stays(fleet):
    before = fleet.act().policy_version
    fleet.send("policy", policy={"constraints": [LOCKED | {"never": "self.locked &&"}]})
    fleet.send("policy", world="*", policy={"epsilom": 1})
    assert "policy.constraints[0].never" in fleet.rejects[0].reason
    assert "did you mean epsilon?" in fleet.rejects[1].reason
    assert fleet.act().policy_version == before


@pytest.mark.parametrize(
    "event",
    [
        PolicyEvent(world="w", id="c", policy=Policy(epsilon=0.9)),
        PolicyEvent(world="*", id="c", policy=Policy(epsilon=0.9)),
        Resolve(world="w", id="c", entity="note:1", attribute="text", source="web"),
        Approve(world="w", id="c", action="x", by="operator"),
    ],
)
def test_with_a_key_only_a_fresh_unaltered_signed_control_event_is_accepted(event):
    fleet = Fleet(operator_key="secret")
    fleet.claim("note:1", "web", text="a")
    fleet.act(put("refund:1", amount=600), id="x")
    now = datetime.fromtimestamp(fleet.now, UTC)
    signed = encode_event(sign(event, "secret", now))
    altered = orjson.dumps(orjson.loads(signed) | {"id": "d"})
    for raw in (encode_event(event), encode_event(sign(event, "guess", now)), altered, signed, signed):
        fleet.send_bytes(raw)
    fleet.wait(2 * 86_400)
    fleet.send_bytes(signed)
    causes = ["must be signed", "does not match", "does not match", "only once", "replayed"]
    assert all(cause in reject.reason for cause, reject in zip(causes, fleet.rejects, strict=True))
