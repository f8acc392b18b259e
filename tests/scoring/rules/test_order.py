import pytest

from phigate.scoring.rules.order import FOLLOWED_AT_ONCE
from tests.scoring.rules.ruled import NO_OUTCOME, Ruled

VERIFIED = "tools: [refund], after: [verify], same: args.customer, within: 1h"
TESTED = "tools: [push], after: [test], since: [edit], scope: world"


@pytest.mark.parametrize(("ok", "allowed"), [(True, True), (False, False), (None, False), (NO_OUTCOME, False)])
def test_only_a_success_counts_for_a_later_call(ok, allowed):
    gate = Ruled(VERIFIED)
    gate.call("verify", ok, customer=7)
    assert gate.allows("refund", customer=7) is allowed


def test_after_holds_for_the_same_value_in_the_same_session_within_the_window():
    gate = Ruled(VERIFIED)
    gate.call("verify", True, customer=7)
    assert gate.allows("refund", customer="7")
    assert gate.allows("refund", customer=7.0)
    assert not gate.allows("refund", customer=7, options={"session": "other"})
    assert gate.why("refund", customer=8) == "no verify for customer 8 has succeeded in this session in the last hour"
    gate.wait(3599)
    assert gate.allows("refund", customer=7)
    gate.wait(1)
    assert not gate.allows("refund", customer=7)


def test_an_entry_of_after_can_ask_for_a_result():
    gate = Ruled("tools: [refund], after: [{tool: verify, if: result.verified && args.strong}]")
    for result, strong in (({"verified": False}, True), ("what?", True), ({"verified": True}, False)):
        gate.call("verify", True, result, strong=strong)
        assert not gate.allows("refund")
    gate.call("verify", True, {"verified": True}, strong=True)
    assert gate.allows("refund")


def test_a_blocked_call_that_ran_anyway_counts_against_later_calls_and_never_for_them():
    ban = "id: ban, tools: [verify, read_secret], require: false"
    gate = Ruled(ban, "tools: [refund], after: [verify]", "id: leak, tools: [send], notAfter: [read_secret]")
    verify, read = gate.call("verify"), gate.call("read_secret")
    assert gate.allows("send")
    gate.end(verify, True)
    gate.end(read, True)
    assert not gate.allows("refund")
    assert not gate.allows("send")


def test_an_edit_voids_the_test_before_it_unless_it_fails():
    gate = Ruled(TESTED)
    gate.call("test", True, options={"id": "t1"})
    edit = gate.call("edit", options={"id": "e9", "session": "other"})
    assert gate.why("push") == "edit (action e9) came after the last test (action t1)"
    gate.end(edit, None)
    assert not gate.allows("push")
    gate.end(edit, False)
    assert gate.allows("push")
    gate.end(edit, True)
    assert not gate.allows("push")
    gate.call("test", True)
    assert gate.allows("push")


def test_a_test_that_overlapped_an_edit_does_not_count():
    gate = Ruled(TESTED)
    edit, test = gate.call("edit", options={"id": "e9"}), gate.call("test")
    gate.end(test, True)
    assert gate.call("push").reasons[0].remedy == "wait for the outcome of action e9, then call test again"
    gate.end(edit, True)
    assert "had not ended before" in gate.why("push")


def test_an_edit_with_no_outcome_is_over_when_its_lease_is():
    gate = Ruled(TESTED)
    gate.call("edit", options={"lease": 60})
    gate.call("test", True)
    gate.wait(61)
    assert not gate.allows("push")
    gate.call("test", True)
    assert gate.allows("push")


def test_more_edits_at_once_than_are_followed_must_all_end():
    gate = Ruled(TESTED)
    *edits, last = [gate.call("edit") for _ in range(FOLLOWED_AT_ONCE + 5)]
    for edit in edits:
        gate.end(edit, None)
        gate.end(edit, True)
    gate.call("test", True)
    assert not gate.allows("push")
    gate.end(last, True)
    gate.call("test", True)
    assert gate.allows("push")


@pytest.mark.parametrize("ok", [True, False, None, NO_OUTCOME])
def test_not_after_counts_a_call_however_it_ended(ok):
    gate = Ruled("tools: ['send_*'], notAfter: [read_secret]")
    assert gate.allows("send_mail")
    gate.call("read_secret", ok, options={"id": "peek"})
    assert gate.why("send_mail") == "read_secret (action peek) came before it in this session"
    assert gate.allows("send_mail", options={"session": "other"})


def test_an_earlier_call_that_cannot_be_evaluated_counts_against_every_later_one():
    gate = Ruled("tools: [send], notAfter: [{tool: read, if: args.path.endsWith('.env')}], same: args.account")
    gate.call("read", True, path="README", account=1)
    gate.call("read", True, account=2)
    assert (gate.allows("send", account=1), gate.allows("send", account=2)) == (True, False)
    gate.call("read", True, path=".env")
    assert not gate.allows("send", account=1)


def test_the_agent_scope_spans_its_sessions():
    gate = Ruled("tools: [send], notAfter: [read_secret], scope: agent")
    gate.call("read_secret", True)
    assert not gate.allows("send", options={"session": "other"})
    assert gate.allows("send", options={"session": "third", "agent": "b"})
