import pytest

from tests.scoring.fleet import Fleet, belief, codes, deploy, drop, put


def test_a_poll_during_a_lease_does_not_free_the_slot(fleet):
    first = fleet.act(deploy(1), lease=60)
    fleet.claim("deployment:1", status="pending")
    fleet.send("delete", entity="deployment:1")
    assert not fleet.act(deploy(2))
    fleet.end(first, ok=False)
    assert fleet.act(deploy(2))


def test_claims_set_aside_apply_on_failure_and_are_dropped_on_success(fleet):
    for number, ok, expected in ((1, False, "pending"), (2, True, "active")):
        leased = fleet.act(deploy(number), lease=60)
        fleet.claim(f"deployment:{number}", status="pending", region="eu")
        assert fleet.values(f"deployment:{number}") == {"service": "api", "status": "active", "region": "eu"}
        fleet.end(leased, ok)
        assert fleet.values(f"deployment:{number}")["status"] == expected


def test_capacity_is_freed_only_on_success(fleet):
    fleet.claim("deployment:1", service="api", status="active")
    for effect in (put("deployment:1", status="done"), drop("deployment:1"), put("deployment:1", service="web")):
        stopping = fleet.act(effect, lease=60)
        assert fleet.act(deploy(2)).reasons[0].entities == ["deployment:1"]
        fleet.end(stopping, ok=False)
    fleet.end(fleet.act(drop("deployment:1"), lease=60), ok=True)
    assert fleet.act(deploy(2))


def test_a_leased_swap_raises_no_violation(fleet):
    fleet.claim("deployment:1", service="api", status="active")
    assert fleet.act(deploy(2), put("deployment:1", status="done"), lease=60)
    assert fleet.alerts == []


def test_a_held_entity_counts_by_its_old_values_for_a_never_rule(fleet):
    fleet.claim("file:a", locked=True, modified=False)
    fleet.act(put("file:a", locked=False), lease=60)
    assert fleet.act(put("file:a", modified=True)).reasons[0].rule == "locked"


def test_writing_what_another_action_holds_is_a_high_cause(fleet):
    holder = fleet.act(put("note:1", text="a"), lease=60)
    blocked = fleet.act(put("note:1", text="b"))
    assert (blocked.risk.constraint, codes(blocked)) == (0.7, ["lease"])
    assert holder.action in blocked.reasons[0].remedy
    assert fleet.act(put("note:1", colour="red"))


def test_a_timeout_keeps_the_effects_as_fully_stale_and_alerts(fleet):
    leased = fleet.act(deploy(1), lease=60)
    assert fleet.engine.due(fleet.now + 5) == []
    assert fleet.engine.due(fleet.now + 60) == ["w"]
    fleet.wait(61)
    assert [(alert.kind, alert.action) for alert in fleet.alerts if alert.kind == "lease"] == [("lease", leased.action)]
    assert not fleet.act(deploy(2))
    relying = fleet.act(reliesOn=[belief("deployment:1", "status")])
    assert (relying.risk.exposure, relying.world_state.stale_claims) == (1, 2)
    fleet.end(leased, ok=True)
    assert fleet.act(reliesOn=[belief("deployment:1", "status")])


def test_an_undo_spares_later_writes_and_refunds_nothing():
    fleet = Fleet(budgetCounts="all")
    fleet.claim("note:1", text="old", colour="old")
    fleet.now += 100
    failing = fleet.act(put("note:1", text="new", colour="new", size="new"))
    fleet.claim("note:1", text="seen")
    fleet.end(failing, ok=False)
    assert fleet.values("note:1") == {"text": "seen", "colour": "old"}
    assert fleet.act(dryRun=True).budget_left == failing.budget_left < 5


def test_no_undo_brings_back_a_failed_effect_even_after_its_window():
    fleet = Fleet(retention={"ids": "30m"})
    fleet.claim("note:1", text="old")
    first, second = fleet.act(put("note:1", text="a")), fleet.act(put("note:1", text="b"), lease=7200)
    fleet.end(first, ok=False)
    assert fleet.values("note:1") == {"text": "b"}
    fleet.wait(7000)
    fleet.end(second, ok=False)
    assert fleet.values("note:1") == {"text": "old"}


def test_undoing_a_delete_restores_the_entity_and_its_edges(fleet):
    fleet.claim("db:1", up=True)
    fleet.claim("service:1", up=True)
    fleet.link("service:1", "REQUIRES", "db:1")
    fleet.end(fleet.act(put("service:1", up=False), drop("service:1")), ok=False)
    assert fleet.values("service:1") == {"up": True}
    assert codes(fleet.act(drop("db:1"))) == ["dependency"]


def test_only_the_first_outcome_counts(fleet):
    done = fleet.act(deploy(1))
    fleet.end(done, ok=True)
    fleet.end(done, ok=False)
    assert "already succeeded" in fleet.rejects[0].reason
    assert not fleet.act(deploy(2))


def test_an_agent_cannot_end_the_lease_or_use_the_session_of_another(fleet):
    leased = fleet.act(deploy(1), lease=60, sender="a")
    fleet.send("outcome", action=leased.action, ok=False, sender="b")
    assert codes(fleet.act(agent="b", sender="b")) == ["invalid"]
    assert ["another agent's" in reject.reason for reject in fleet.rejects] == [True, True]
    assert not fleet.act(deploy(2), session="other")


def test_running_a_blocked_action_raises_an_alert(fleet):
    fleet.act(deploy(1))
    fleet.end(fleet.act(deploy(2)), ok=True)
    assert [alert.kind for alert in fleet.alerts] == ["bypass"]


@pytest.mark.parametrize("ok", [True, False, None])
def test_a_delete_during_a_lease_drops_what_is_not_held_and_spares_later_claims(fleet, ok):
    fleet.claim("db:1", up=True, note="old")
    leased = fleet.act(put("db:1", note="new"), lease=60)
    fleet.send("delete", entity="db:1")
    assert fleet.values("db:1") == {"note": "new"}
    fleet.claim("db:1", size=1)
    fleet.wait(61) if ok is None else fleet.end(leased, ok)
    assert fleet.values("db:1") == ({"size": 1} if ok is False else {"note": "new", "size": 1})


def test_a_lease_that_another_action_wrote_over_still_keeps_its_capacity(fleet):
    fleet.claim("deployment:1", service="api", status="active")
    fleet.act(put("deployment:1", status="stopping"), lease=60)
    second = fleet.approve(fleet.act(put("deployment:1", status="stopped"), lease=60))
    assert not fleet.act(deploy(2))
    fleet.end(second, ok=True)
    assert fleet.act(deploy(2))


def test_a_lease_that_another_action_wrote_over_still_keeps_polls_out(fleet):
    fleet.act(deploy(1), lease=60)
    assert fleet.approve(fleet.act(deploy(1)))
    fleet.claim("deployment:1", status="idle")
    assert codes(fleet.act(put("deployment:1", status="done"))) == ["lease"]
    assert not fleet.act(deploy(2))


def test_held_capacity_counts_on_a_branch_too(fleet):
    fleet.claim("refund:1", amount=300)
    fleet.act(put("refund:1", amount=0), lease=60)
    fleet.send("branch", branch="b", op="fork")
    fleet.claim("refund:2", amount=150, options={"branch": "b"})
    fleet.send("session", session="on-b", branch="b")
    assert not fleet.act(put("refund:3", amount=150), session="on-b")
    assert fleet.act(put("refund:3", amount=150))


@pytest.mark.parametrize("order", [1, -1])
def test_two_failed_deletes_restore_the_edges_in_either_order(fleet, order):
    fleet.claim("db:1", up=True)
    fleet.claim("service:1", up=True)
    fleet.link("service:1", "REQUIRES", "db:1")
    for failing in [fleet.act(drop("service:1")), fleet.act(drop("service:1"))][::order]:
        fleet.end(failing, ok=False)
    assert codes(fleet.act(drop("db:1"))) == ["dependency"]


def test_leases_that_pile_up_in_shadow_mode_do_not_grow_the_decision():
    fleet = Fleet(mode="shadow")
    *_, last = (fleet.act(put("note:1", text=number), lease=60) for number in range(100))
    assert (last.risk.constraint, codes(last).count("lease")) == (1, 64)
