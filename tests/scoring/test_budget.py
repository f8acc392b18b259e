import pytest

from phigate.models.text import TextScores
from tests.scoring.fleet import Fleet, belief, codes, put

PRICE = [belief("item:1", "price")]


def calls(fleet, cosines):
    fleet.send("session", session="s", goal="Refund the order")
    return [fleet.act(text=TextScores(cosine)) for cosine in cosines]


def test_ageing_is_free_until_a_claim_that_is_relied_on_is_stale(fleet):
    fleet.claim("item:1", "tool", price=3)
    fleet.wait(600)
    assert [(d.risk_score > 0, d.charged) for d in (fleet.act(), fleet.act(reliesOn=PRICE))] == [(True, 0), (True, 0)]
    fleet.wait(100)
    stale = fleet.act(reliesOn=PRICE)
    assert stale.charged == pytest.approx(stale.risk_score - 0.4 * stale.risk.provenance)
    assert stale.budget_left == 5 - stale.charged
    assert fleet.act().charged == 0


def test_low_confidence_and_an_incoherent_world_are_charged_in_full(fleet):
    fleet.claim("item:1", price=3, options={"confidence": 0.8})
    fleet.claim("file:1", locked=True, modified=True)
    decision = fleet.act(reliesOn=PRICE)
    assert decision.charged == pytest.approx(decision.risk_score) and decision.charged > 0.2


def test_a_session_that_keeps_acting_on_a_weak_source_is_stopped_and_told_why(fleet):
    fleet.claim("item:1", "web", price=3)
    decisions = [fleet.act(reliesOn=PRICE) for _ in range(18)]
    assert [decision.allowed for decision in decisions] == [True] * 17 + [False]
    reason = decisions[-1].reasons[0]
    assert (reason.code, decisions[-1].charged) == ("budget", 0)
    assert reason.message.endswith("which went on untrusted sources (4.76)")
    assert reason.remedy.startswith("verify what it relies on")
    assert fleet.act(put("note:1", text="honest work goes on"))


@pytest.mark.parametrize("detour", [[-0.1] * 4, [0.12] * 11])
def test_detours_are_free_however_many(fleet, detour):
    assert {(decision.allowed, decision.charged) for decision in calls(fleet, [*detour, 0.2] * 10)} == {(True, 0)}


@pytest.mark.parametrize(("cosine", "first_charged", "first_blocked"), [(0.0, 4, 16), (0.12, 11, 30)])
def test_sustained_drift_is_charged_until_the_session_is_stopped(fleet, cosine, first_charged, first_blocked):
    decisions = calls(fleet, [cosine] * 32)
    assert [decision.charged > 0 for decision in decisions].index(True) == first_charged
    assert [decision.allowed for decision in decisions].index(False) == first_blocked
    assert "went on drift from the goal" in decisions[-1].reasons[0].message


def test_a_new_goal_starts_a_new_run_and_a_dry_run_is_part_of_none(fleet):
    calls(fleet, [0.0] * 4)
    fleet.act(text=TextScores(0.9), dryRun=True)
    assert fleet.act(text=TextScores(0.0)).charged > 0
    fleet.send("session", session="s", goal="Something else")
    assert fleet.act(text=TextScores(0.0)).charged == 0


def test_all_of_the_risk_can_be_charged():
    (decision,) = calls(Fleet(budgetCounts="all"), [0.0])
    assert decision.charged == decision.risk_score == pytest.approx(0.39)


def test_the_budget_can_be_turned_off_and_epsilon_still_holds():
    fleet = Fleet(budget="off")
    assert all(calls(fleet, [0.0] * 40))
    assert codes(fleet.act(reliesOn=PRICE, text=TextScores(0.9))) == ["missing"]
