import re

import pytest

from phigate.models.errors import PolicyError
from phigate.models.policy.file import parse_policy
from phigate.models.policy.model import Policy

EVERY_TEST = """
rules:
  - {id: big-payment,  tools: [pay], require: args.amount <= 1000, else: ask}
  - {id: known-caller, tools: [refund], after: [verify], same: args.customer, within: 1h}
  - {id: tested,       tools: [push], after: [test], since: [edit], scope: world}
  - {id: no-leak,      tools: ["send_*"], notAfter: [read_secret]}
  - {id: refund-rate,  tools: [refund], atMost: 3, within: 1h, same: args.customer, scope: session}
  - {id: daily-spend,  tools: [pay], sum: args.amount, atMost: 5000, within: 1d, scope: fleet}
  - {id: named-payee,  tools: [pay], value: args.payee, from: [user, {tool: contacts, values: result.names}]}
  - {id: no-loop,      tools: pay, failuresAtMost: 2}
  - {id: banned,       tools: [{tool: drop, if: args.all}], require: false, else: Forbid}
"""


def rule(text):
    return parse_policy(f"rules: [{{id: r, {text}}}]").rules[0]


def test_a_policy_with_rules_comes_back_from_its_stored_form():
    policy = parse_policy(EVERY_TEST)
    assert Policy.model_validate(policy.model_dump(exclude_defaults=True)).version == policy.version


def test_a_call_meets_only_the_rules_that_name_its_tool():
    index = parse_policy(EVERY_TEST).rule_index
    assert [concern.rule.id for concern in index.concerns("send_mail")] == ["no-leak"]
    assert [concern.rule.id for concern in index.concerns("edit")] == ["tested"]
    assert index.concerns("user") == []


@pytest.mark.parametrize(
    ("keys", "line", "error"),
    [
        (["notafter: [a]"], 4, "unknown key; did you mean notAfter?"),
        (["after: [{tool: a, when: x}]"], 4, "after[0].when: unknown key; the keys here are tool, if"),
        (["after: a, b"], 4, "write [a, b]"),
        (["after: []"], 4, "at least 1 item"),
        (["else: ask"], 2, "a rule needs a test"),
        (["after: [a]", "notAfter: [b]"], 5, "write two rules"),
        (["notAfter: [a]", "since: [b]"], 5, "since: goes with after"),
        (["value: args.to"], 4, "value: goes with from"),
        (["atMost: 3"], 4, "add scope: session, agent, world or fleet"),
        (["after: [a]", "scope: fleet"], 5, "use scope: world"),
        (["require: args.ok", "within: 1h"], 5, "remove within"),
        (["after: [a]", "within: 1 fortnight"], 5, "not a duration such as"),
        (["after: [a]", "within: 0s"], 5, "holds no call"),
        (["after: [a]", "within:"], 5, "within: is blank"),
        (["after: [a]", "else: aks"], 5, "'ask'"),
        (["scope: world", "atMost: 0"], 5, "can never be met"),
        (["scope: world", "atMost: 2.5"], 5, "add sum"),
        (["after: [pay]"], 4, "can never be met"),
        (["after: [test_unit]", "since: ['test_*']"], 5, "can never be met"),
        (["require: arg.amount < 5"], 4, "did you mean args?"),
        (["after: [a]", "same: customer"], 5, "did you mean args.customer?"),
        (["after: [a]", "same: ${args.customer}"], 5, "write it without ${...}"),
        (["scope: world", "atMost: 5", "sum: args.amount > 0"], 6, "gives bool, not a number"),
        (["notAfter: [{tool: a, if: result.secret}]"], 4, "in an entry of after or from"),
        (["value: args.to", "from: [{tool: user, if: args.x}]"], 5, "write user alone"),
        (["require: args.n < constants.most"], 2, "most is not in constants"),
    ],
)
def test_a_mistake_is_refused_with_its_line_and_what_to_do(keys, line, error):
    with pytest.raises(PolicyError, match=rf"line {line}: rules\[0\].*{re.escape(error)}"):
        parse_policy("rules:\n  - id: r\n    tools: [pay]\n" + "".join(f"    {key}\n" for key in keys))


@pytest.mark.parametrize("tools", ["[*]", "[send_*, *_delete]"])
def test_a_pattern_that_yaml_takes_for_an_alias_is_explained(tools):
    with pytest.raises(PolicyError, match="put it in quotes"):
        rule(f"tools: {tools}, require: args.ok")


def test_two_rules_cannot_share_an_id():
    with pytest.raises(PolicyError, match="r is used twice"):
        parse_policy("rules: [{id: r, tools: a, after: b}, {id: r, tools: c, after: b}]")


def test_a_rule_keeps_its_fingerprint_while_its_id_and_test_stay():
    first = rule("tools: [pay], atMost: 3, scope: world, within: 1h").fingerprint
    assert rule("tools: [pay, wire], atMost: 2, scope: world, within: 60m, else: ask").fingerprint == first
    assert rule("tools: [pay], atMost: 3, scope: world, within: 1h, sum: args.n").fingerprint != first
    assert rule("tools: [pay], atMost: 3, scope: agent, within: 1h").fingerprint != first
    assert rule("tools: a, notAfter: [b, c]").fingerprint == rule("tools: a, notAfter: [c, b]").fingerprint
    assert rule("tools: a, after: b").fingerprint == rule("tools: a, after: [{tool: b}], scope: session").fingerprint
