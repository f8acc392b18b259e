from tests.scoring.fleet import codes, deploy
from tests.scoring.rules.ruled import Ruled

LEAK = "tools: [send], notAfter: [read_secret]"


def limit(name, most, consequence):
    return f"id: {name}, tools: [pay], require: args.amount <= {most}, else: {consequence}"


LADDER = limit("w", 10, "warn"), limit("a", 100, "ask"), limit("b", 1000, "block"), limit("f", 10_000, "forbid")


def test_the_strictest_consequence_wins():
    gate = Ruled(*LADDER)
    fine, warned, asked, blocked, forbidden = [gate.call("pay", amount=5 * 10**power) for power in range(5)]
    assert (fine.allowed, fine.warnings) == (True, [])
    assert (warned.allowed, warned.reasons, [it.rule for it in warned.warnings]) == (True, [], ["w"])
    assert (asked.allowed, asked.ask, codes(asked), asked.reasons[0].rule) == (False, True, ["rule"], "a")
    assert [it.remedy for it in blocked.reasons] == ["have a person approve it", "change the call so that it meets b"]
    assert (blocked.ask, [it.rule for it in blocked.reasons]) == (False, ["a", "b"])
    assert [(alert.kind, alert.action, alert.rule) for alert in gate.alerts] == [("ask", asked.action, "a")]
    assert [gate.approve(it).allowed for it in (asked, blocked, forbidden)] == [True, True, False]
    assert [it.final for it in forbidden.reasons] == [False, False, True]


def test_it_is_no_ask_if_something_else_blocks_it_too():
    gate = Ruled(*LADDER)
    gate.act(deploy(1))
    assert not gate.act(deploy(2), name="pay", args={"amount": 500}).ask


def test_in_shadow_mode_a_rule_only_reports_and_still_remembers():
    gate = Ruled("tools: [pay], atMost: 1, scope: world, else: ask", mode="shadow")
    *_, third = [gate.call("pay") for _ in range(3)]
    assert (third.allowed, third.would_block, third.ask, gate.alerts) == (True, True, False, [])
    assert third.reasons[0].message.startswith("2 calls of pay")


def test_an_error_in_if_fails_the_rule():
    gate = Ruled("tools: [pay], if: args.amount > 10, require: args.signed")
    assert gate.allows("pay", amount=5)
    assert gate.why("pay", signed=True) == "r cannot be checked: amount is missing"


def test_a_rule_sees_the_call_and_its_context_and_words_its_own_reason():
    rule = "tools: ['*'], require: '[tool, world, action, context.user] == constants.wanted', message: 'no ${tool}'"
    gate = Ruled(rule, constants={"wanted": ["pay", "w", "a1", "ann"]})
    assert gate.allows("pay", options={"id": "a1", "context": {"user": "ann"}})
    assert gate.call("pay", options={"context": {"user": "ann"}}).reasons[0].message == "no pay"


def test_a_rule_applies_to_reads_and_does_not_list_a_tool():
    gate = Ruled("tools: [look, pay], require: args.ok", tools={"look": {"readOnly": True}})
    assert codes(gate.act(name="look")) == ["rule"]
    assert codes(gate.act(name="pay", args={"ok": True})) == ["unknown_tool"]


def test_a_repeat_of_an_action_or_an_outcome_counts_once():
    gate = Ruled("tools: [pay], atMost: 2, scope: world")
    for _ in range(3):
        gate.call("pay", options={"id": "once"})
    assert gate.allows("pay")


def test_a_streak_of_failures_stops_the_same_call_until_it_succeeds():
    gate = Ruled("tools: [pay], failuresAtMost: 2")
    for ok in (False, None, False):
        gate.call("pay", ok, to="bob")
    last = gate.call("pay", False, to="bob")
    assert (
        gate.why("pay", to="bob")
        == f"pay has failed 3 times in a row with these arguments, last as action {last.action}"
    )
    assert gate.allows("pay", to="ann")
    gate.end(last, True)
    assert gate.allows("pay", to="bob")


def test_memory_stays_through_a_new_policy_while_the_id_and_the_test_do():
    gate = Ruled(LEAK)
    gate.call("read_secret", True)
    gate.adopt("id: new, tools: [x], require: false", "tools: [send, post], notAfter: [read_secret], else: ask")
    assert not gate.allows("post")
    gate.adopt("tools: [send], notAfter: [read_key]")
    assert gate.allows("send")


def test_a_rule_that_was_away_starts_afresh_since_it_missed_calls():
    tested = "tools: [push], after: [test], since: [edit]"
    gate = Ruled(tested)
    gate.call("test", True)
    gate.adopt()
    gate.call("edit", True)
    gate.adopt(tested)
    assert not gate.allows("push")


def test_closing_a_session_keeps_its_memory_until_the_session_is_forgotten():
    gate = Ruled(LEAK)
    gate.call("read_secret", True)
    for _ in range(3):
        gate.send("session", session="s", close=True)
        gate.wait(80_000)
        gate.send("session", session="s")
        assert not gate.allows("send")
    gate.send("session", session="s", close=True)
    gate.wait(86_401)
    assert gate.allows("send")


def test_records_leave_the_store_when_their_window_their_scope_or_their_rule_ends():
    lasting = "id: lasting, tools: [pay], atMost: 9, same: args.to, scope: world"
    windowed = "id: windowed, tools: [pay], atMost: 9, within: 1h, scope: world"
    gate = Ruled(LEAK, windowed, lasting, "id: named, tools: [x], value: args.to, from: [user, pay], scope: agent")
    gate.say("hello")
    gate.call("read_secret", True)
    gate.call("pay", True, ["bob"], to="bob")
    assert gate.stored("rule-counted")
    gate.wait(3700)
    assert not gate.stored("rule-counted")
    for _ in range(9):
        gate.wait(86_400)
    assert len(gate.stored()) == 2  # the lasting rule's tally and usage
    gate.adopt(LEAK)
    gate.wait(120)
    assert gate.stored() == []


def test_past_its_limit_a_memory_fails_closed_for_its_owner_until_the_window_is_over():
    gate = Ruled(LEAK + ", same: args.file, within: 1h", limits={"ruleMemory": 3})
    for file in range(4):
        gate.call("read_secret", True, file=file)
    assert gate.why("send", file=3) == "r cannot be checked: it has more to remember than limits.ruleMemory allows"
    assert gate.allows("send", file=3, options={"session": "other"})
    gate.wait(3600)
    assert gate.allows("send", file=3)


def test_an_idle_world_whose_rules_remember_nothing_is_forgotten():
    gate = Ruled(LEAK)
    gate.call("read_secret", True)
    for _ in range(4):
        gate.wait(10 * 86_400)
    assert "w" not in gate.engine.worlds
