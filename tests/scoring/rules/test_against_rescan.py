"""The rules against a plain model that keeps every call, and reads them all again for each decision."""

import random
from dataclasses import dataclass, field
from fractions import Fraction

import orjson
import pytest

from tests.scoring.rules.ruled import Ruled, restarted

TOOLS = ["verify", "edit", "test", "pay", "pay", "pay", "look"]
IDS_KEPT = 86_400


@dataclass
class Made:
    id: str
    tool: str
    args: dict
    place: dict
    lease: float
    allowed_at: tuple | None = None
    outcomes: list = field(default_factory=list)
    result: list = field(default_factory=list)

    @property
    def ok(self):
        return self.outcomes[-1][1] if self.outcomes else "open"

    @property
    def ended_at(self):
        return self.outcomes[-1][0] if self.outcomes else (self.allowed_at[0] + (self.lease or IDS_KEPT), 10**9)


def random_rule(rng, number):
    test = rng.choice(
        [
            {"after": ["verify"]},
            {"after": ["test"], "since": ["edit"]},
            {"notAfter": ["look"]},
            {"atMost": rng.randint(1, 4)},
            {"atMost": 2.5, "sum": "args.amount"},
            {"value": "args.to", "from": ["user", "look"]},
            {"failuresAtMost": rng.randint(0, 1)},
        ]
    )
    rule = {"id": f"r{number}", "tools": ["pay"], **test, "else": rng.choice(["warn", "warn", "ask", "block"])}
    rule["scope"] = rng.choice(["session", "agent", "world"] + ["fleet"] * ("atMost" in test))
    options = {"within": rng.choice([20, 100, 300]), "same": "args.customer", "if": "args.amount > 0.1"}
    return rule | {key: value for key, value in options.items() if rng.random() < 0.4}


def passes(rule, call, log, messages, now):
    def recent(at):
        return now < at + rule.get("within", 10**9)

    def applies(it):
        return "if" not in rule or it.args["amount"] > 0.1

    def earlier(tool):
        shared = {"fleet": [], "world": ["world"]}.get(rule["scope"], ["world", rule["scope"]])
        return [
            it
            for it in log
            if it.tool == tool and it.allowed_at and all(it.place[key] == call.place[key] for key in shared)
            if "same" not in rule or str(it.args["customer"]) == str(call.args["customer"])
        ]

    def in_window(tool):
        return [it for it in earlier(tool) if recent(it.allowed_at[0])]

    if not applies(call):
        return True
    if "after" in rule:
        edits = [it for it in earlier("edit") if it.ok is not False] if "since" in rule else []
        done = [it for it in in_window(rule["after"][0]) if it.ok is True]
        return any(all(edit.ended_at < it.allowed_at for edit in edits) for it in done)
    if "notAfter" in rule:
        return not in_window("look")
    if "atMost" in rule:
        counted = [call, *(it for it in in_window("pay") if applies(it) and it.ok is not False)]
        return sum(Fraction(str(it.args["amount"])) if "sum" in rule else 1 for it in counted) <= rule["atMost"]
    if "from" in rule:
        here = call.place["world"], call.place["session"]
        said = any(place == here and recent(at) and call.args["to"] in text.split() for place, at, text in messages)
        return said or any(it.ok is True and call.args["to"] in it.result for it in in_window("look"))
    streak = []
    for when, ok in sorted(outcome for it in earlier("pay") if it.args == call.args for outcome in it.outcomes):
        streak = [] if ok else streak + [when] * (ok is False)
    return sum(recent(at) for at, _ in streak) <= rule["failuresAtMost"]


@pytest.mark.parametrize("seed", range(24))
def test_each_rule_fails_exactly_when_a_rescan_of_the_log_says_so(seed):
    rng = random.Random(seed)
    rules = [random_rule(rng, number) for number in range(rng.choice([2, 8]))]
    gate = Ruled(*(orjson.dumps(it).decode()[1:-1] for it in rules), budget="off")
    log, messages, verdicts = [], [], set()
    for number in range(250):
        gate.now += rng.choice([0, 0, 0, 1, 5, 20])
        when, chance, session = (gate.now, number), rng.random(), rng.choice("aab")
        place = {"world": rng.choice("wwwv"), "session": session, "agent": rng.choice("xy")}
        unfinished = [it for it in log[-12:] if it.allowed_at and it.ok is not True]
        if chance < 0.01:
            gate.engine = restarted(gate.engine)
        elif chance < 0.04:
            messages.append(((place["world"], session), gate.now, f"pay {rng.choice(['ann', 'bob', 'annie'])}"))
            gate.say(messages[-1][2], world=place["world"], session=session)
        elif chance < 0.5 and unfinished:
            call = rng.choice(unfinished)
            ok = rng.choice({"open": [True, True, False, None], None: [True, False], False: [True]}[call.ok])
            call.outcomes.append((when, ok))
            call.result = [rng.choice(["ann", "bob", "ann or bob"])]
            gate.send("outcome", world=call.place["world"], action=call.id, ok=ok, result=call.result)
        else:
            args = {"customer": rng.choice([7, 7, "7", 8]), "amount": rng.choice([0.1, 0.7, 0.7]), "to": "ann"}
            call = Made(f"a{number}", rng.choice(TOOLS), args, place, rng.choice([0, 0, 10]))
            failed = [it for it in rules if call.tool == "pay" and not passes(it, call, log, messages, gate.now)]
            decision = gate.act(id=call.id, name=call.tool, args=args, lease=call.lease, **place)
            assert {it.rule for it in decision.reasons + decision.warnings} == {it["id"] for it in failed}, number
            assert decision.allowed == all(it["else"] == "warn" for it in failed)
            verdicts.add(len(failed))
            if decision.allowed or (rng.random() < 0.6 and approved(gate, decision)):
                call.allowed_at = when
            log.append(call)
    assert not gate.rejects
    assert len(verdicts) > 1


def approved(gate, decision):
    gate.send("approve", world=decision.world, action=decision.action, by="operator")
    assert gate.decisions[-1].allowed
    return True
