import pytest

from phigate.models.text import TextScores
from tests.scoring.fleet import LOCKED, Fleet, belief, codes, deploy, drop, put
from tests.scoring.random_logs import stamp


def test_a_block_says_why_and_what_would_lift_it(fleet):
    fleet.act(deploy(41))
    (reason,) = fleet.act(deploy(42)).reasons
    assert (reason.code, reason.rule, reason.entities) == ("constraint", "one-deployment", ["deployment:41"])
    assert 'service "api"' in reason.message
    assert reason.remedy == "wait for deployment:41 to end"


def test_a_critical_cause_blocks_whatever_the_weights():
    fleet = Fleet(epsilon=1, riskWeights={"constraint": 0})
    fleet.act(deploy(1))
    assert codes(fleet.act(deploy(2))) == ["constraint"]


def test_a_block_from_many_small_risks_still_has_reasons():
    fleet = Fleet(epsilon=0.05)
    fleet.claim("note:1", "probe", text="a")
    assert codes(fleet.act(reliesOn=[belief("note:1", "text")])) == ["untrusted"]


def test_a_repeat_gets_the_same_decision_with_its_outcome(fleet):
    first = fleet.act(deploy(1), id="x")
    fleet.now += 5
    assert fleet.act(deploy(1), id="x", dryRun=False, deadline=stamp(fleet.now + 9)) == first
    fleet.send("outcome", action="x", ok=True, result={"url": "u"})
    again = fleet.act(deploy(1), id="x")
    assert (again.outcome.ok, again.outcome.result, again.budget_left) == (True, {"url": "u"}, first.budget_left)


def test_an_id_reused_for_other_content_is_blocked_under_its_own_digest(fleet):
    first, other = fleet.act(deploy(1), id="x"), fleet.act(deploy(1, "web"), id="x")
    assert (other.allowed, len(fleet.rejects)) == (False, 1)
    assert other.digest != first.digest
    assert fleet.act(deploy(1), id="x") == first


def test_an_id_is_free_again_after_its_window(fleet):
    fleet.act(id="x")
    fleet.wait(86_401)
    assert fleet.act(deploy(1), id="x")


def test_time_never_runs_backwards(fleet):
    first = fleet.act()
    fleet.now -= 1000
    assert fleet.act().at == first.at


def test_shadow_mode_allows_and_applies_what_it_would_block():
    fleet = Fleet(mode="shadow")
    assert not fleet.act(deploy(1)).would_block
    second = fleet.act(deploy(2))
    assert (second.allowed, second.would_block, codes(second)) == (True, True, ["constraint"])
    assert fleet.act().world_state.violations == 1


def test_sums_are_exact_at_the_cap():
    fleet = Fleet(constraints=[{"id": "cap", "severity": "critical", "kind": "cost", "sum": "usd", "atMost": 0.3}])
    assert fleet.act(put("cost:1", usd=0.1), put("cost:2", usd=0.2))
    assert not fleet.act(put("cost:3", usd=0.000001))


@pytest.mark.parametrize(
    "effect",
    [
        put("refund:1", amount="9000"),
        put("refund:1", amount=-1),
        put("refund:1", amount=True),
        put("refund:1", amount=None),
        put("refund:1", customer="no amount"),
        put("file:1", locked="yes", modified=True),
        put("file:1", locked=1, modified=1),
        put("deployment:1", status="active\0"),
    ],
)
def test_a_rule_that_cannot_be_evaluated_blocks(fleet, effect):
    assert "cannot be checked" in fleet.act(effect).reasons[0].message


def test_an_old_rule_error_does_not_excuse_a_new_one(fleet):
    fleet.claim("refund:1", amount="ten")
    assert not fleet.act(put("refund:1", amount="a million"))
    assert fleet.act(put("refund:1", amount=10))


@pytest.mark.parametrize(
    ("rule", "attributes", "allowed"),
    [
        ("self.locked", {"other": 1}, True),
        ('self["locked"]', {"other": 1}, True),
        ("self.locked", {"locked": "no"}, False),
        ("self.locked || self.size > 1", {"size": 1}, True),
        ("self.locked || self.size > 1", {"size": "2"}, False),
        ("!(self.locked && self.size < 1)", {"size": "2"}, False),
        ('self.a != "||" && (self.locked // or (big\n || self.size > 1)', {"a": "", "size": "2"}, False),
        ("(self.locked) == (self.size > 1 || true)", {"size": "2"}, True),
        ("self.locked || type(self.size) == int && (self.size > 1 || self.a)", {"size": "2"}, True),
        ("self.owner.banned", {"owner": {}}, False),
        ("self.owner.owner", {"owner": {}}, False),
        ("self.price * self.count > 10", {"price": 2.5, "count": 4}, True),
        ("self.price * self.count > 10", {"price": 2.5, "count": 5}, False),
        ("size(self) > 1", {"a": 1, "b": 2}, False),
        ("self.l.all(a, self.l.all(b, a != b)) || self.l.all(a, self.l.all(b, a >= 0))", {"l": [0] * 500}, False),
    ],
)
def test_only_an_attribute_that_the_entity_lacks_excuses_it(rule, attributes, allowed):
    assert Fleet(constraints=[LOCKED | {"never": rule}]).act(put("file:1", **attributes)).allowed is allowed


def test_a_value_of_the_wrong_declared_type_is_never_taken():
    fleet = Fleet(constraints=[], kinds={"deployment": {"status": "string"}})
    assert codes(fleet.act(put("deployment:1", status=["active"]))) == ["type"]
    fleet.claim("deployment:1", status=1)
    assert "declared as string" in fleet.rejects[0].reason
    assert fleet.values("deployment:1") == {}


def test_a_link_to_an_entity_with_no_claim_cannot_be_scored(fleet):
    link = {"op": "link", "from": "a:1", "relation": "REQUIRES", "to": "b:1"}
    assert codes(fleet.act(put("a:1", x=1), link)) == ["unscorable"]
    assert fleet.act(put("a:1", x=1), put("b:1", x=1), link)
    assert fleet.act(link | {"when": "true"}).risk.dependency == 1


def test_propagation_counts_three_hops_and_at_most_64(fleet):
    for number in range(100):
        fleet.claim(f"leaf:{number}", up=True)
        fleet.claim("hub:1", up=True)
        fleet.link(f"leaf:{number}", "DEPENDS_ON", "hub:1")
        if 0 < number < 6:
            fleet.link(f"leaf:{number}", "DEPENDS_ON", f"leaf:{number - 1}")
    assert fleet.act(put("leaf:0", note="x"), dryRun=True).risk.propagation == pytest.approx(0.259182, abs=1e-6)
    deleting = fleet.act(drop("hub:1"))
    assert (deleting.risk.propagation, deleting.risk.dependency) == (pytest.approx(0.998338, abs=1e-6), 0.8)


def test_a_budget_can_refill_and_follow_the_agent():
    fleet = Fleet(budget=0.3, budgetPer="agent", budgetRefillPerHour=0.28, claimTypes={"default": {"decay": 0}})
    fleet.claim("note:1", "web", text="a")
    relies = {"reliesOn": [belief("note:1", "text")]}
    assert fleet.act(**relies)
    assert codes(fleet.act(session="fresh", **relies))[0] == "budget"
    assert fleet.act(session="theirs", agent="b", **relies)
    fleet.wait(3600)
    assert fleet.act(**relies).budget_left == pytest.approx(0.02)


def test_a_closed_session_blocks_until_it_is_reopened(fleet):
    fleet.send("session", session="s", close=True)
    assert codes(fleet.act()) == ["closed"]
    fleet.send("session", session="s")
    assert fleet.act()


@pytest.mark.parametrize(
    ("text", "exposure", "code"),
    [
        (TextScores(reasoning=0.3), 1.0, "reasoning"),
        (TextScores(reasoning=0.5, convergence=0.9), 0.5, None),
        (TextScores(reasoning=0.83, flaw="contradiction in step 1", flaw_confidence=0.9), 0.9, None),
        (TextScores(convergence=0.1), 1.0, "convergence"),
        (TextScores(goal_cosine=-0.2), 0.6, None),
        (TextScores(goal_cosine=0.15), 0.3, None),
        (TextScores(0.9, 1.0, 1.0), 0.0, None),
    ],
)
def test_text_scores_raise_exposure(fleet, text, exposure, code):
    decision = fleet.act(reasoning="because", text=text)
    assert decision.risk.exposure == pytest.approx(exposure)
    assert codes(decision) == ([code] if code else [])


def test_text_that_was_not_scored_blocks(fleet):
    assert codes(fleet.act(reasoning="because")) == ["unscorable"]
    assert codes(fleet.act(reasoning="because", text=TextScores(error="no model"))) == ["unscorable"]


def test_rounding_does_not_break_a_tie_between_sources(fleet):
    fleet.claim("order:1", "probe", status="old", options={"confidence": 0.75})
    fleet.claim("order:1", status="new", options={"confidence": 0.6})
    assert fleet.values("order:1") == {"status": "new"}


REFUND = {"effects": [{"op": "set", "entity": "refund:${args.id}", "attributes": {"amount": "${args.amount}"}}]}


@pytest.mark.parametrize("ran", [True, False])
def test_a_blocked_tool_that_ran_all_the_same_has_its_effects(ran):
    fleet = Fleet(tools={"refund": REFUND})
    fleet.end(fleet.act(name="refund", args={"id": "1", "amount": 600}), ok=ran)
    assert fleet.act(name="refund", args={"id": "2", "amount": 100}).allowed is not ran


def test_shadow_mode_applies_the_stated_effects_of_an_unlisted_tool():
    fleet = Fleet(mode="shadow", tools={"refund": REFUND})
    assert codes(fleet.act(put("note:1", text="a"))) == ["unknown_tool"]
    assert fleet.values("note:1") == {"text": "a"}
