import pytest

from tests.scoring.rules.ruled import Ruled

SCOPES = ["session", "agent", "world", "fleet"]


@pytest.mark.parametrize("scope", SCOPES)
def test_a_window_slides_and_the_reason_says_when(scope):
    gate = Ruled(f"tools: [refund], atMost: 3, within: 1h, same: args.customer, scope: {scope}")
    gate.now = 1_767_607_200.0  # 10:00
    for _ in range(3):
        gate.call("refund", True, customer=7)
        gate.wait(600)
    message = gate.why("refund", customer=7)
    assert message.startswith("3 calls of refund for customer 7 ")
    assert message.endswith(" in the last hour, and the limit is 3; the next is possible at 11:00 UTC")
    assert gate.allows("refund", customer=8)
    gate.wait(1799)
    assert not gate.allows("refund", customer=7)
    gate.wait(1)
    assert gate.call("refund", customer=7).allowed
    assert not gate.allows("refund", customer=7)


@pytest.mark.parametrize("scope", SCOPES)
@pytest.mark.parametrize("window", ["", ", within: 1h"])
def test_a_call_counts_from_its_allow_unless_it_failed(scope, window):
    gate = Ruled(f"tools: [pay], sum: args.amount, atMost: 100, scope: {scope}{window}")
    first = gate.call("pay", amount=60)
    for ok, allowed in ((None, False), (False, True), (False, True), (True, False)):
        gate.end(first, ok)
        assert gate.allows("pay", amount=60) is allowed
    assert gate.allows("pay", amount=40)


def test_money_adds_up_exactly():
    gate = Ruled("tools: [pay], sum: args.amount * 3, atMost: 59.97, scope: world")
    gate.call("pay", True, amount=0.1)
    gate.call("pay", True, amount=0.2)
    assert not gate.allows("pay", amount=19.7)
    gate.call("pay", True, amount=19.69)
    assert gate.why("pay", amount=0.01).startswith("amount * 3 totals 59.97 in this world, and 0.03 more would pass")


@pytest.mark.parametrize("args", [{"amount": -1}, {"amount": "5"}, {"amount": True}, {"amount": None}, {}])
def test_a_sum_that_is_negative_or_no_number_fails_the_rule(args):
    gate = Ruled("tools: [pay], sum: args.amount, atMost: 100, scope: world")
    assert gate.why("pay", **args).startswith("r cannot be checked: ")


def test_only_the_calls_to_which_the_rule_applies_are_counted():
    gate = Ruled("tools: [pay], if: args.amount > 10, atMost: 1, scope: session")
    gate.call("pay", True, amount=5)
    gate.call("pay", True, amount=50)
    assert gate.allows("pay", amount=5)
    assert not gate.allows("pay", amount=50)


def test_in_one_process_a_fleet_limit_is_exact_over_all_worlds():
    gate = Ruled("tools: [pay], sum: args.amount, atMost: 100, within: 1d, scope: fleet")
    allowed = [gate.call("pay", amount=10, options={"world": f"w{n}"}).allowed for n in range(12)]
    assert allowed == [True] * 10 + [False] * 2
    gate.wait(86_400)
    assert gate.allows("pay", amount=100)


def test_an_approved_call_is_counted_and_an_approval_covers_only_the_excess_that_was_read():
    gate = Ruled("tools: [pay], sum: args.amount, atMost: 100, scope: world, else: ask")
    one, other = gate.call("pay", amount=150), gate.call("pay", amount=150)
    assert gate.approve(one).allowed
    again = gate.approve(other)
    assert (again.ask, again.revision, again.reasons[0].excess) == (True, 2, 200)


def test_a_new_limit_keeps_the_count():
    gate = Ruled("tools: [pay], atMost: 3, within: 1h, scope: world")
    gate.call("pay", True)
    gate.call("pay", True)
    gate.adopt("tools: [pay], atMost: 2, within: 1h, scope: world")
    assert not gate.allows("pay")


@pytest.mark.parametrize("scope", ["agent", "world", "fleet"])
def test_a_long_window_outlasts_the_idleness_of_its_agent_and_its_world(scope):
    gate = Ruled(f"tools: [pay], atMost: 1, within: 90d, scope: {scope}")
    gate.call("pay", True)
    for _ in range(8):
        gate.wait(10 * 86_400)
    assert not gate.allows("pay")
    gate.wait(10 * 86_400)
    assert gate.allows("pay")


@pytest.mark.parametrize("scope", ["world", "fleet"])
def test_calls_whose_window_has_just_ended_count_against_no_call_and_no_plan(scope):
    gate = Ruled(f"tools: [pay], sum: args.amount, atMost: 100, within: 10, scope: {scope}")
    for _ in range(10):
        gate.call("pay", True, amount=10)
    gate.now += 10
    gate.call("pay", True, amount=10)
    gate.send("plan", session="s", agent="a", steps=[{"name": "pay", "args": {"amount": 30}}] * 4)
    assert [step.status for step in gate.decisions[-1].steps] == ["allowed"] * 3 + ["blocked"]
    assert gate.why("pay", amount=91).startswith("amount totals 10 ")
