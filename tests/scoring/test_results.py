import pytest

from tests.scoring.fleet import Fleet, belief, codes

ORDER = {"status": "pending", "weight": 2}
WHOLE = {"entity": "order:${args.id}", "attributes": "${result}"}
BY_NAME = WHOLE | {"attributes": {"status": "${result.status}", "weight": "${result.weight}"}}
NAMED_BY_RESULT = {"entity": "order:${result.id}", "attributes": "${result}"}


def shop(observes, require='order.status == "pending"', **policy):
    cancel = {"entities": {"order": "order:${args.id}"}, "rules": [{"id": "pending", "require": require}]}
    fleet = Fleet(tools={"get": {"readOnly": True, "observes": [observes]}, "cancel": cancel}, **policy)
    look(fleet, ok=True, result=ORDER | {"id": 1})
    assert cancels(fleet)
    return fleet


def look(fleet, **outcome):
    fleet.send("outcome", action=fleet.act(name="get", args={"id": 1}).action, **outcome)


def cancels(fleet, **fields):
    return fleet.act(name="cancel", args={"id": 1}, **fields)


@pytest.mark.parametrize("observes", [WHOLE, BY_NAME, NAMED_BY_RESULT])
@pytest.mark.parametrize(
    "outcome",
    [
        {"ok": None},
        {"ok": True},
        {"ok": True, "result": "<html>busy</html>"},
        {"ok": True, "result": {"id": 1, "weight": 2}, "incomplete": True},
    ],
)
def test_a_lost_result_leaves_what_it_describes_unknown_until_the_next(observes, outcome):
    fleet = shop(observes)
    look(fleet, **outcome)
    assert "read status of order:1 again" in cancels(fleet).reasons[0].remedy
    assert "missing" in codes(cancels(fleet, reliesOn=[belief("order:1", "status")]))
    look(fleet, ok=True, result=ORDER | {"id": 1})
    assert cancels(fleet)


@pytest.mark.parametrize("read_only", [True, False])
def test_a_result_that_does_not_come_within_its_lease_is_lost(read_only):
    cancel = {"entities": {"order": "order:${args.id}"}, "rules": [{"id": "p", "require": 'order.status == "pending"'}]}
    fleet = Fleet(tools={"get": {"readOnly": read_only, "observes": [WHOLE]}, "cancel": cancel})
    fleet.send("outcome", action=fleet.act(name="get", args={"id": 1}, lease=5).action, ok=True, result=ORDER)
    fleet.wait(10)
    slow = fleet.act(name="get", args={"id": 1}, lease=30)
    assert cancels(fleet)
    fleet.wait(31)
    assert "read status of order:1 again" in cancels(fleet).reasons[0].remedy
    fleet.send("outcome", action=slow.action, ok=True, result=ORDER)
    assert cancels(fleet)


@pytest.mark.parametrize("lease", [60, 1800, 86400])
def test_a_read_that_never_ends_is_lost_even_if_its_id_expires_first(lease):
    fleet = shop(WHOLE, retention={"ids": "30m"})
    fleet.act(name="get", args={"id": 1}, lease=lease)
    fleet.now += 3 * 86400
    assert not cancels(fleet)
    assert not fleet.world.undos.open


def test_a_lease_does_not_let_a_slow_read_erase_what_was_observed_meanwhile():
    fleet = shop(WHOLE)
    slow = fleet.act(name="get", args={"id": 1}, lease=300)
    fleet.wait(5)
    fleet.claim("order:1", "tool", status="shipped")
    fleet.wait(5)
    fleet.send("outcome", action=slow.action, ok=True, result=ORDER)
    assert fleet.values("order:1")["status"] == "shipped"


def test_a_failed_read_leaves_things_as_they_were():
    fleet = shop(WHOLE)
    look(fleet, ok=False)
    assert cancels(fleet)


@pytest.mark.parametrize(("observes", "result"), [(BY_NAME, {}), (WHOLE, {"weight": "heavy"})])
def test_one_bad_field_costs_only_itself_and_is_reported(observes, result):
    fleet = shop(observes, constraints=[], kinds={"order": {"status": "string", "weight": "number"}})
    look(fleet, ok=True, result={"status": "shipped"})
    look(fleet, ok=True, result={"status": "pending"} | result)
    assert "weight" in fleet.rejects[-1].reason
    assert cancels(fleet)
    assert not cancels(fleet, reliesOn=[belief("order:1", "weight")])


def test_a_rule_that_a_missing_value_would_pass_still_sees_the_last_one():
    fleet = shop(WHOLE, require="!has(order.frozen)")
    fleet.claim("order:1", frozen=True)
    look(fleet, ok=None)
    assert not cancels(fleet)


def test_what_a_tool_turns_out_not_to_report_is_known_again():
    fleet = shop(WHOLE, require="order.?vip.orValue(true)")
    fleet.claim("order:1", vip=True)
    look(fleet, ok=None)
    assert not cancels(fleet, reliesOn=[belief("order:1", "vip")])
    look(fleet, ok=True, result=ORDER)
    assert cancels(fleet, reliesOn=[belief("order:1", "vip")])


def test_a_slow_read_that_is_lost_spares_what_was_observed_meanwhile():
    fleet = shop(WHOLE)
    slow = fleet.act(name="get", args={"id": 1})
    fleet.wait(5)
    fleet.claim("order:1", status="pending")
    fleet.end(slow, ok=None)
    assert cancels(fleet)
