import random
from itertools import chain

import orjson
import pytest

from tests.scoring.fleet import Fleet, belief, codes, deploy, drop, put
from tests.scoring.rules.ruled import Ruled, restarted

RULES = (
    "id: tested, tools: [push], after: [test], since: [edit], scope: world",
    "id: spend, tools: [pay], sum: args.amount, atMost: 100, within: 1d, scope: fleet",
    "id: rate, tools: [pay], atMost: 60, scope: agent",
    "id: big, tools: [pay], require: args.amount < 50, else: warn",
    "id: huge, tools: [wire], require: false, else: ask",
)


def plan(gate, *steps, **fields):
    steps = [{"name": step} if isinstance(step, str) else step for step in steps]
    gate.send("plan", **{"session": "s", "agent": "a", "steps": steps} | fields)
    return gate.decisions[-1]


def pay(amount):
    return {"name": "pay", "args": {"amount": amount}}


def work(*effects):
    return {"name": "work", "effects": effects}


def statuses(decision):
    return [step.status for step in decision.steps]


def test_each_step_meets_the_effects_of_those_before_it_up_to_the_first_block(fleet):
    decision = plan(
        fleet, work(deploy(1)), work(drop("deployment:1")), work(deploy(2)), work(deploy(3)), "never", id="p"
    )
    assert (decision.action, decision.status, decision.dry_run, decision.name) == ("p", "blocked", True, None)
    assert statuses(decision) == ["allowed", "allowed", "allowed", "blocked"]
    assert decision.reasons == decision.steps[-1].reasons
    assert decision.reasons[0].rule == "one-deployment"
    assert fleet.act(deploy(4)).allowed


def test_the_rules_take_each_earlier_step_as_a_success():
    gate = Ruled(*RULES)
    assert plan(gate, "edit", "test", "push").allowed
    assert plan(gate, "test", "edit", "push", id="p").reasons[0].message.startswith("edit (action p/2) came after")
    gate.call("pay", True, amount=30)
    spending = plan(gate, pay(60), pay(10), pay(1))
    assert (statuses(spending), [it.rule for it in spending.warnings]) == (["allowed", "allowed", "blocked"], ["big"])
    assert not gate.allows("push")
    assert gate.allows("pay", amount=70)


def test_a_plan_says_that_a_step_needs_a_person_but_calls_no_one():
    gate = Ruled(*RULES)
    decision = plan(gate, "test", "wire")
    assert (decision.ask, decision.steps[1].ask, gate.alerts) == (True, True, [])
    gate.send("approve", action=decision.action, by="ann")
    assert gate.rejects[-1].reason.endswith("was a dry run")


def test_the_steps_spend_the_budget_and_the_plan_does_not():
    gate = Fleet(budget=1)
    gate.claim("rumour:1", source="web", heard=True)
    risky = {"name": "work", "reliesOn": [belief("rumour:1", "heard")]}
    decision = plan(gate, *[risky] * 10)
    assert "budget" in codes(decision)
    assert (decision.budget_left, decision.charged) == (1, 0)
    assert [gate.act(**risky).status for _ in decision.steps] == statuses(decision)


def test_in_shadow_mode_a_plan_is_allowed_and_says_which_step_would_block():
    decision = plan(Ruled(*RULES, mode="shadow"), "edit", "push", "test")
    assert (decision.allowed, decision.would_block) == (True, True)
    assert [step.would_block for step in decision.steps] == [False, True]


def test_a_plan_is_held_to_halts_to_its_tokens_session_and_to_its_id(fleet):
    first = plan(fleet, "work", id="p")
    fleet.act()
    assert plan(fleet, "work", agent="b", sender="b").reasons[0].message == "session: s is another agent's"
    fleet.send("halt", by="ann", agent="a")
    assert codes(plan(fleet, "work")) == ["halted"]
    assert plan(fleet, "work", id="p") == first
    assert codes(plan(fleet, "other", id="p")) == ["invalid"]


def test_fifty_steps_leave_the_stored_state_as_it_was_but_for_their_decision():
    gate = Ruled(*RULES)
    gate.claim("host:0", load=1)
    gate.call("pay", True, amount=1)
    gate.act(put("host:0", load=2))
    before = dict(gate.engine.dump())
    steps = [["edit", "test", "push", pay(1), work(put(f"host:{n}", load=n))] for n in range(10)]
    decision = plan(gate, *chain(*steps), id="the-plan", session="new", agent="new")
    assert statuses(decision) == ["allowed"] * 50
    changed = {key for key, _ in before.items() ^ dict(gate.engine.dump()).items()}
    assert {key for key in changed if b'"the-plan"' not in key} == {b'["w","world"]'}  # which holds its clock


@pytest.mark.parametrize("seed", range(4))
def test_a_plan_foretells_its_calls_and_changes_no_later_decision(seed):
    def random_step():
        entity, other = (f"deployment:{number}" for number in rng.sample(range(4), 2))
        link = {"op": "link", "from": entity, "relation": rng.choice(["REQUIRES", "DEPENDS_ON"]), "to": other}
        effects = [put(entity, service=rng.choice("abcd"), status="active"), put(entity, status="off"), drop(entity)]
        return rng.choice(["edit", "test", "test", "push", pay(rng.randint(1, 9)), *map(work, [*effects, link])])

    def call(gate, step, id, **fields):
        return gate.act(**({"name": step} if isinstance(step, str) else step), id=id, **fields)

    rng, planner, plain = random.Random(seed), Ruled(*RULES), Ruled(*RULES)
    for number in range(40):
        steps = [random_step() for _ in range(4)]
        foretold = plan(planner, *steps)
        real = Ruled()
        real.engine, real.now = restarted(planner.engine), planner.now
        for index, (step, expected) in enumerate(zip(steps, foretold.steps, strict=False)):
            decision = call(real, step, f"real-{index}")
            assert (decision.status, decision.risk_score) == (expected.status, expected.risk_score)
            real.send("outcome", id=f"end-{index}", action=decision.action, ok=True)
        lease, ok = rng.choice([0, 20]), rng.choice([True, True, False, None])
        decisions = []
        for gate in (planner, plain):
            decisions.append(call(gate, steps[0], f"a{number}", lease=lease))
            gate.send("outcome", id=f"o{number}", action=f"a{number}", ok=ok and decisions[-1].allowed)
            gate.now += 7
        assert orjson.dumps(decisions[0].model_dump()) == orjson.dumps(decisions[1].model_dump())


@pytest.mark.parametrize(
    "policy",
    [
        {"rules": [{"id": f"r{n}", "tools": ["*"], "atMost": 1000, "scope": "world"} for n in range(50)]},
        {"constraints": [{"id": f"c{n}", "kind": "job", "severity": "low", "never": "self.n < 0"} for n in range(50)]},
    ],
)
def test_a_plan_that_needs_too_many_checks_is_refused_and_leaves_nothing(policy):
    fleet, steps = Fleet(**policy), [work(put("job:1", n=n)) for n in range(100)]
    assert plan(fleet, *steps[:80]).status == "allowed"
    refused = plan(fleet, *steps)
    assert (refused.status, codes(refused)) == ("blocked", ["invalid"])
    assert "split the plan" in refused.reasons[0].message
    assert not fleet.values("job:1")
