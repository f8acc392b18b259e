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
