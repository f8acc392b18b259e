import json

import pytest

from phigate.models.policy.file import parse_policy
from phigate.models.wire import parse_event
from phigate.scoring.engine import Engine

NOON = 1_767_614_400.0  # 2026-01-05T12:00:00Z


class Gate:
    def __init__(self, tools, rest=""):
        self.engine = Engine(parse_policy(f"{rest}\ntools:\n" + "".join(f"  {t}\n" for t in tools.splitlines())))
        self.now, self.count, self.rejects = NOON, 0, []

    def send(self, type, **fields):
        self.count += 1
        event = parse_event(json.dumps({"type": type, "world": "w", "id": f"e{self.count}", **fields}).encode())
        outputs = [(output.topic, json.loads(output.body)) for output in self.engine.step(event, self.now)]
        self.rejects += [body["reason"] for topic, body in outputs if topic == "rejects"]
        return next((body for topic, body in outputs if topic == "decisions"), None)

    def claim(self, entity, **attributes):
        self.send("claim", entity=entity, attributes=attributes, source="monitor")

    def call(self, name, args=None, **fields):
        return self.send("action", name=name, args=args or {}, **{"session": "s", "agent": "ada", **fields})

    def returns(self, decision, result, ok=True):
        self.send("outcome", action=decision["action"], ok=ok, result=result)

    def values(self, entity):
        return self.engine.worlds["w"].values(entity)


def causes(decision):
    return [reason.get("rule", reason["code"]) for reason in decision["reasons"]]


REFUND = """
refund:
  entities:
    order: order:${args.order}
  let:
    left: order.paid - order.refunded
  rules:
    - id: within-paid
      require: args.amount <= left
      message: only ${left} is left
      remedy: refund ${left} or less
  effects:
    - {op: set, entity: "order:${args.order}", attributes: {refunded: "${order.refunded + args.amount}"}}
"""


@pytest.fixture
def shop():
    gate = Gate(REFUND)
    gate.claim("order:7", paid=100, refunded=0)
    return gate


def test_rules_see_what_earlier_calls_did(shop):
    assert shop.call("refund", {"order": 7, "amount": 60.5})["status"] == "allowed"
    [reason] = shop.call("refund", {"order": 7, "amount": 60})["reasons"]
    assert (reason["message"], reason["remedy"]) == ("only 39.5 is left", "refund 39.5 or less")
    assert reason["entities"] == ["order:7"]


@pytest.mark.parametrize("spelling", [7, 7.0, "7"])
def test_a_number_names_one_entity_however_it_is_spelt(shop, spelling):
    shop.call("refund", {"order": spelling, "amount": 1})
    assert shop.values("order:7")["refunded"] == 1


@pytest.mark.parametrize("amount", ["5", None, True, [5], {"value": 5}])
def test_an_argument_of_the_wrong_type_is_blocked(shop, amount):
    assert shop.call("refund", {"order": 7, "amount": amount})["status"] == "blocked"
    assert shop.values("order:7")["refunded"] == 0


@pytest.mark.parametrize("order", [None, True, [7], "", " 7", "7\n", "7\x00", "x" * 300])
def test_an_argument_that_names_no_entity_is_blocked(shop, order):
    assert "unscorable" in causes(shop.call("refund", {"order": order, "amount": 1}))


def test_an_unknown_entity_fails_the_rule_and_says_what_to_look_up(shop):
    reason = next(r for r in shop.call("refund", {"order": 8, "amount": 1})["reasons"] if r["code"] == "rule")
    assert reason["message"] == "within-paid cannot be checked: paid is missing"
    assert reason["remedy"] == "look up order:8 first"


def test_the_agent_cannot_replace_the_policys_effects(shop):
    own = [{"op": "set", "entity": "order:7", "attributes": {"paid": 1000}}]
    shop.call("refund", {"order": 7, "amount": 5}, effects=own)
    assert shop.values("order:7") == {"paid": 100, "refunded": 5}


def test_the_agent_can_add_a_belief(shop):
    belief = [{"entity": "order:7", "attribute": "paid", "value": 99}]
    assert causes(shop.call("refund", {"order": 7, "amount": 5}, reliesOn=belief)) == ["belief"]


def test_a_failure_undoes_the_policys_effects(shop):
    shop.returns(shop.call("refund", {"order": 7, "amount": 5}), "declined", ok=False)
    assert shop.values("order:7")["refunded"] == 0


def test_a_call_on_a_branch_must_pass_on_the_branch_and_on_the_trunk(shop):
    for branch, paid, amount in (("richer", 500, 200), ("poorer", 10, 50)):
        shop.send("branch", branch=branch, op="fork")
        shop.send("claim", entity="order:7", attributes={"paid": paid}, source="guess", branch=branch)
        shop.send("session", session=branch, branch=branch)
        assert "within-paid" in causes(shop.call("refund", {"order": 7, "amount": amount}, session=branch))


def test_an_unlisted_tool_is_refused_unless_the_policy_scores_it():
    assert "did you mean refund" in Gate(REFUND).call("refnd")["reasons"][0]["message"]
    assert Gate(REFUND, "unknownTools: score").call("refnd")["status"] == "allowed"


def test_an_entity_with_no_name_blocks_even_if_only_a_mild_rule_needs_it():
    gate = Gate('t: {entities: {a: "x:${args.id}"}, rules: [{id: r, severity: low, require: has(a.b)}]}')
    assert causes(gate.call("t")) == ["r", "unscorable"]


def test_a_mild_rule_adds_risk_without_blocking():
    decision = Gate("t: {rules: [{id: r, severity: medium, require: 'false'}]}").call("t")
    assert (decision["status"], decision["riskScore"]) == ("allowed", pytest.approx(0.4))


@pytest.mark.parametrize("rule", ["args.text", "args.n", "args.n / 0 == 1", "args.nothing == 1"])
def test_a_rule_that_gives_no_boolean_fails(rule):
    assert causes(Gate(f"t: {{rules: [{{id: r, require: '{rule}'}}]}}").call("t", {"text": "true", "n": 1})) == ["r"]


def test_a_fault_in_a_rules_wording_still_blocks_with_the_rule_named():
    gate = Gate("t: {rules: [{id: r, require: args.n > 1, message: 'not ${args.nothing}'}]}")
    assert gate.call("t", {"n": 0})["reasons"][0]["message"] == "t requires args.n > 1"


def test_arguments_are_never_read_as_expressions():
    gate = Gate('t: {effects: [{op: set, entity: "note:1", attributes: {text: "said ${args.text}"}}]}')
    gate.call("t", {"text": "${constants}"})
    assert gate.values("note:1") == {"text": "said ${constants}"}


def test_now_is_the_logs_time_and_passes_through_let():
    gate = Gate("""
t:
  let: {since: 'timestamp(args.since)', age: now - since}
  rules: [{id: recent, require: 'age <= duration("1h")'}]
  effects: [{op: set, entity: "job:1", attributes: {at: "${now}", age: "${age}"}}]
""")
    assert gate.call("t", {"since": "2026-01-05T11:00:00Z"})["status"] == "allowed"
    assert gate.values("job:1") == {"at": "2026-01-05T12:00:00Z", "age": 3600}
    gate.now += 1
    assert causes(gate.call("t", {"since": "2026-01-05T11:00:00Z"})) == ["recent"]


@pytest.mark.parametrize(("prices", "status"), [([], "allowed"), ([1, 8.5], "allowed"), ([9, 2], "blocked")])
def test_a_list_can_be_added_up(prices, status):
    gate = Gate("t: {rules: [{id: r, require: args.prices.sum() <= 10}]}")
    assert gate.call("t", {"prices": prices})["status"] == status
    assert gate.call("t", {"prices": [*prices, "1"]})["status"] == "blocked"


NOT_JSON = [
    "args.?a",
    "[args.?a]",
    '{"k": args.?a}',
    'b"\\xff"',
    '{"k": "%s".format([b"\\xff"])}',
    "type(1)",
    "[type(args)]",
    "{1: 2}",
    '{1: 2, "a": 3, true: 4}',
    "1.0 / 0.0",
    "[1e308, 1e308].sum()",
    'timestamp("0001-01-01T00:00:00Z") - duration("1h")',
]


@pytest.mark.parametrize("expression", NOT_JSON)
def test_a_result_that_is_not_json_blocks_and_never_crashes(expression):
    hole = f"'${{dyn({expression})}}'"
    gate = Gate(f"""
in_effect: {{effects: [{{op: set, entity: "x:1", attributes: {{a: {hole}}}}}]}}
in_name: {{effects: [{{op: delete, entity: {hole}}}]}}
in_let: {{let: {{v: '{expression}'}}, rules: [{{id: r, require: v == 7, message: {hole}}}]}}
in_rule: {{rules: [{{id: r, require: 'dyn({expression})'}}]}}
in_loop: {{effects: [{{op: set, forEach: '[{expression}]', entity: "x:1", attributes: {{a: "${{item}}"}}}}]}}
in_result: {{observes: [{{entity: "x:1", attributes: {{a: {hole}}}}}]}}
""")
    for name in ("in_effect", "in_name", "in_let", "in_rule", "in_loop"):
        assert gate.call(name)["status"] == "blocked"
    gate.returns(gate.call("in_result"), None)
    assert (len(gate.rejects), gate.values("x:1")) == (1, {})


def test_for_each_and_if_choose_the_effects():
    gate = Gate("""
t:
  effects:
    - {op: set, forEach: args.files, if: item.size > 0, entity: "file:${item.name}", attributes: {"${args.key}": 1}}
    - {op: link, from: "file:a", relation: depends_on, to: "disk:1"}
    - {op: DELETE, entity: "file:old"}
""")
    gate.claim("disk:1", ok=True)
    gate.claim("file:old", size=1)
    gate.call("t", {"key": "seen", "files": [{"name": "a", "size": 1}, {"name": "b", "size": 0}]})
    assert [gate.values(f"file:{name}") for name in ("a", "b", "old")] == [{"seen": 1}, {}, {}]
    assert len(gate.engine.worlds["w"].graph.edges) == 1


def test_a_map_is_walked_in_the_order_of_its_keys():
    gate = Gate('t: {entities: {all: {forEach: args, entity: "x:${item.key}"}}, rules: [{id: r, require: "false"}]}')
    assert gate.call("t", dict.fromkeys("fedcba", 1))["reasons"][0]["entities"] == [f"x:{key}" for key in "abcdef"]


def test_a_call_with_too_many_effects_is_blocked_whole():
    gate = Gate('t: {effects: [{op: set, forEach: args.ids, entity: "x:${item}", attributes: {a: 1}}]}')
    assert causes(gate.call("t", {"ids": list(range(129))})) == ["unscorable"]
    assert gate.values("x:0") == {}


def test_the_policys_lease_holds_even_if_the_agent_asks_for_none():
    gate = Gate('t: {lease: 1m, effects: [{op: set, entity: "slot:1", attributes: {taken: true}}]}')
    gate.call("t")
    gate.claim("slot:1", taken=False)
    assert gate.values("slot:1") == {"taken": True}


LOOK_UP = """
get:
  readOnly: true
  rules: [{id: polite, require: '!has(args.rude)'}]
  observes: [{entity: "order:${args.id}", attributes: "${result}", except: [secret]}]
"""


def test_a_result_becomes_claims_less_the_exceptions():
    gate = Gate(LOOK_UP)
    gate.returns(gate.call("get", {"id": 1}), {"status": "open", "secret": 1})
    gate.returns(gate.call("get", {"id": 2}), {"secret": 1})
    assert (gate.values("order:1"), gate.values("order:2"), gate.rejects) == ({"status": "open"}, {}, [])


def test_a_slow_read_does_not_erase_what_was_written_since_it_began():
    gate = Gate(LOOK_UP + 'close: {effects: [{op: set, entity: "order:1", attributes: {status: closed}}]}')
    slow = gate.call("get", {"id": 1})
    gate.now += 1
    gate.returns(gate.call("close"), None)
    gate.returns(slow, {"status": "open", "price": 5})
    assert gate.values("order:1") == {"status": "closed", "price": 5}


@pytest.mark.parametrize("fraction", [0.0, 0.1234562, 0.1234568])
def test_a_read_that_begins_just_after_a_write_replaces_it(fraction):
    gate = Gate(LOOK_UP + 'close: {effects: [{op: set, entity: "order:1", attributes: {status: closed}}]}')
    gate.now += fraction
    gate.call("close")
    read = gate.call("get", {"id": 1})
    gate.now += 1
    gate.returns(read, {"status": "open"})
    assert gate.values("order:1") == {"status": "open"}


def test_a_failed_calls_result_is_not_believed():
    gate = Gate(LOOK_UP)
    gate.returns(gate.call("get", {"id": 1}), {"status": "open"}, ok=False)
    assert gate.values("order:1") == {}


def test_the_result_of_a_blocked_call_that_ran_anyway_is_believed():
    gate = Gate(LOOK_UP)
    gate.returns(blocked := gate.call("get", {"id": 1, "rude": True}), {"status": "open"})
    assert (causes(blocked), gate.values("order:1")) == (["polite"], {"status": "open"})


@pytest.mark.parametrize("result", ["text", None, [1], {"": 1}])
def test_a_result_of_the_wrong_shape_is_reported(result):
    gate = Gate(LOOK_UP)
    gate.returns(gate.call("get", {"id": 1}), result)
    assert gate.values("order:1") == {}
    assert "get cannot observe its result" in gate.rejects[0]


def test_a_read_is_free_in_a_world_with_no_budget_left():
    gate = Gate(LOOK_UP + "write: {}", "budget: 0\nbudgetCounts: all")
    gate.claim("order:1", status="open")
    gate.now += 3600
    assert "budget" in causes(gate.call("write"))
    assert gate.call("get", {"id": 1})["status"] == "allowed"
