"""Fleet limits over several partitions, with the log and the outboxes played by hand: late, twice, and restarted."""

import random
from collections import deque
from datetime import UTC, datetime
from itertools import count

import orjson
import pytest

from phigate.models.events import Approve
from phigate.models.policy.model import Policy
from phigate.models.signing import sign
from phigate.models.wire import encode_event, parse_event
from phigate.scoring.engine import Engine
from tests.scoring.random_logs import START
from tests.scoring.rules.ruled import restarted, rules_of

SPEND = "tools: [pay], sum: args.amount, atMost: 100, scope: fleet"
PARTITIONS = 3


class Partitions:
    def __init__(self, *rules, key=None):
        policy = Policy.model_validate({"rules": rules_of(*rules)})
        self.options = {"operator_key": key, "partitioned": True}
        self.engines = [Engine(policy, **self.options) for _ in range(PARTITIONS)]
        self.logs = [deque() for _ in range(PARTITIONS)]
        self.now = float(START)
        self.outbox, self.sent, self.rejects, self.receipts, self.decisions = [], [], [], [], {}
        self._ids = count()

    def append(self, raw):
        self.logs[sum(orjson.loads(raw)["world"].encode()) % PARTITIONS].append((raw, self.now))

    def send(self, type, world="w", **fields):
        event = {"type": type, "world": world, "id": f"e{next(self._ids)}"} | fields
        self.append(orjson.dumps(event))
        return event["id"]

    def pay(self, amount, world="w", **fields):
        return self.send("action", world, session="s", agent="a", name="pay", args={"amount": amount}, **fields)

    def step(self, number):
        raw, at = self.logs[number].popleft()
        for topic, _, body in self.engines[number].step(parse_event(raw), at):
            message = orjson.loads(body)
            if topic == "events":
                self.outbox.append(body)
            elif topic == "decisions":
                self.decisions[message["action"]] = message
            elif topic == "rejects":
                self.rejects.append(message["reason"])
            elif "receipt" in message:
                self.receipts.append(message["receipt"])

    def hop(self):
        """Publishes every outbox, and steps what is then in the logs."""
        while self.outbox:
            self.sent.append(self.outbox.pop(0))
            self.append(self.sent[-1])
        for number, log in enumerate(self.logs):
            while log:
                self.step(number)

    def status(self, action):
        while self.outbox or any(self.logs):
            self.hop()
        return self.decisions[action]["status"]


@pytest.mark.parametrize("seed", range(8))
def test_no_delay_copy_or_restart_passes_the_limit_and_all_of_it_can_be_spent(seed):
    rng, window = random.Random(seed), [None, 30][seed % 2]
    fleet = Partitions(
        SPEND + (f", within: {window}" if window else ""), "id: n, tools: [pay], atMost: 99, scope: fleet"
    )
    made, failed = {}, set()
    for _ in range(1500):
        fleet.now += rng.choice([0, 0, 0.01, 0.3])
        chance, number = rng.random(), rng.randrange(PARTITIONS)
        if chance < 0.04:
            amount, world = rng.randint(1, 20), f"w{rng.randrange(8)}"
            made[fleet.pay(amount, world)] = amount, world
        elif chance < 0.06 and (unfinished := sorted(made.keys() - failed)):
            failed.add(action := rng.choice(unfinished[-4:]))
            fleet.send("outcome", made[action][1], action=action, ok=False)
        elif chance < 0.065:
            fleet.engines[number] = restarted(fleet.engines[number], **fleet.options)
        elif chance < 0.1 and fleet.sent:
            fleet.append(rng.choice(fleet.sent))
        elif chance < 0.4 and fleet.outbox:
            fleet.sent.append(fleet.outbox.pop(rng.randrange(len(fleet.outbox))))
            fleet.append(fleet.sent[-1])
        elif fleet.logs[number]:
            fleet.step(number)
    assert {fleet.status(action) for action in made} == {"allowed", "blocked"}
    spent = [
        (datetime.fromisoformat(fleet.decisions[action]["at"]).timestamp(), amount)
        for action, (amount, _) in made.items()
        if fleet.status(action) == "allowed" and action not in failed
    ]
    for start, _ in spent:
        assert sum(amount for at, amount in spent if start <= at < start + (window or 1e9)) <= 100
    fleet.now += 1000
    left = 100 - (0 if window else sum(amount for _, amount in spent))
    assert [fleet.status(fleet.pay(amount)) for amount in (left, 0.01)] == ["allowed", "blocked"]
    assert not fleet.rejects


def test_a_block_names_the_fleets_total():
    fleet = Partitions(SPEND)
    first, second = fleet.pay(60, "w0"), fleet.pay(60, "w1")
    assert sorted([fleet.status(first), fleet.status(second)]) == ["allowed", "blocked"]
    (reason,) = fleet.decisions[first]["reasons"] + fleet.decisions[second]["reasons"]
    assert reason["message"] == "amount totals 60 in the fleet, and 60 more would pass the limit of 100"


def test_a_call_that_no_fleet_limit_names_does_not_wait():
    fleet = Partitions(SPEND)
    paid, looked = fleet.pay(1), fleet.send("action", session="s", agent="a", name="look")
    fleet.hop()
    assert (paid in fleet.decisions, looked in fleet.decisions) == (False, True)


def test_a_halt_stops_an_action_that_waits_and_its_share_goes_back():
    fleet = Partitions(SPEND)
    paid = fleet.pay(100)
    fleet.send("halt", by="ann")
    assert [fleet.status(paid), fleet.status(fleet.pay(100, "other"))] == ["blocked", "allowed"]


def test_an_action_whose_other_block_goes_while_it_waits_still_needs_a_share():
    fleet = Partitions(SPEND, "id: known, tools: [pay], if: world == 'w', after: [verify]")
    verified = fleet.send("action", session="s", agent="a", name="verify")
    paid = fleet.pay(100)
    fleet.send("outcome", action=verified, ok=True)
    fleet.hop()
    other = fleet.pay(100, "other")
    assert [fleet.status(paid), fleet.status(other)] == ["blocked", "allowed"]


def test_an_action_that_comes_during_a_halt_is_blocked_at_once():
    fleet = Partitions(SPEND)
    fleet.send("halt", by="ann")
    paid = fleet.pay(1)
    fleet.send("resume", by="ann")
    fleet.hop()
    assert (fleet.decisions[paid]["status"], fleet.outbox) == ("blocked", [])


def test_a_share_that_comes_late_is_asked_for_again_so_that_it_covers_the_window():
    fleet = Partitions(SPEND + ", within: 60")
    late = fleet.pay(100)
    fleet.hop()
    fleet.hop()
    fleet.now += 50
    assert fleet.status(late) == "allowed"
    fleet.now += 59
    assert fleet.status(fleet.pay(1, "other")) == "blocked"


def test_dry_runs_and_plans_see_the_total_and_take_no_share():
    fleet = Partitions(SPEND)
    assert fleet.status(fleet.pay(50, "other")) == "allowed"
    plan = fleet.send("plan", session="s", agent="a", steps=[{"name": "pay", "args": {"amount": 20}}] * 4)
    dry = [fleet.pay(amount, dryRun=True) for amount in (50, 51)]
    assert list(map(fleet.status, dry)) == ["allowed", "blocked"]
    assert [step["status"] for step in fleet.decisions[plan]["steps"]] == ["allowed", "allowed", "blocked"]
    assert fleet.status(fleet.pay(50)) == "allowed"


def test_an_approval_is_confirmed_once_it_is_applied_and_its_call_is_counted():
    fleet = Partitions(SPEND + ", else: ask", key="key")
    big = fleet.pay(150)
    approval = Approve(world="w", id="yes", action=big, by="ann", receipt=True)
    fleet.append(encode_event(sign(approval, "key", datetime.fromtimestamp(fleet.now, UTC))))
    fleet.hop()
    assert fleet.receipts == []
    assert (fleet.status(big), fleet.receipts, fleet.rejects) == ("allowed", ["yes"], [])
    assert fleet.status(fleet.pay(1, "other")) == "blocked"


def test_with_an_operator_key_a_forged_answer_is_refused():
    fleet = Partitions(SPEND, key="key")
    paid = fleet.pay(500)
    fleet.hop()
    request = orjson.loads(fleet.outbox[0])
    answer = {"op": "answer", "event": paid, "total": "0"}
    fleet.send("share", id=request["id"], body=answer)
    fleet.send("share", id=request["id"], body=answer, signature=request["signature"])
    fleet.hop()
    assert paid not in fleet.decisions
    assert fleet.rejects == ["signature: only a worker with the operator key may send a share event"] * 2


def test_one_process_passes_over_the_shares_in_a_log():
    fleet = Partitions(SPEND)
    fleet.status(fleet.pay(1))
    assert len(fleet.sent) == 2
    assert [Engine().step(parse_event(raw), fleet.now) for raw in fleet.sent] == [[], []]
