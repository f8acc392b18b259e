"""What spans the partitions of a real Kafka: a fleet limit and a halt of the fleet, through kill -9."""

import json
import random

from benchmarks.faults.fleet_limit import spending
from phigate.models.events import Halt, Resume
from phigate.models.signing import sign
from phigate.models.wire import encode_event
from tests.kafka_fixtures import wait_until
from tests.streams.worker.events import LEFT, RIGHT, produce, statuses, worlds_on

KEY = "the operator's key"
POLICY = "rules: [{id: daily-spend, tools: [pay], sum: args.amount, atMost: 5000, within: 1d, scope: fleet}]"


def call(name, id, world, **args):
    return {"type": "action", "world": world, "id": id, "session": "s", "agent": "a", "name": name, "args": args}


def signed(event):
    return json.loads(encode_event(sign(event, KEY)))


def test_a_fleet_limit_and_a_fleet_halt_hold_over_two_workers_and_a_kill(topics, start_worker):
    def start(name):
        options, env = ("--session-timeout", 3, "--http", "off"), {"PHIGATE_OPERATOR_KEY": KEY}
        return start_worker(*options, policy=POLICY, name=name, env=env, wait=False)

    def decide(events):
        topics.send(*events)
        return statuses(topics, *(event["id"] for event in events))

    def has_one_partition(worker):
        assigned = worker.logged("assigned")
        return assigned and len(assigned[-1]["partitions"]) == 1

    topics.create()
    doomed, survivor = start("doomed"), start("survivor")
    wait_until(lambda: has_one_partition(doomed) and has_one_partition(survivor), "each worker to have a partition")
    rng = random.Random(1)
    pays = [call("pay", f"p{number}", f"world-{number % 40}", amount=rng.randint(1, 20)) for number in range(1200)]
    assert set(decide(pays[:80])) == {"allowed"}
    topics.send(
        *(
            {"type": "outcome", "world": p["world"], "id": f"o-{p['id']}", "action": p["id"], "ok": False}
            for p in pays[:40]
        )
    )

    # One partition is told, and passes the halt on.
    produce(topics, (0, b"*", signed(Halt(world="*", id="halt", by="ann", agent="rogue"))))
    topics.read("alerts", 2)
    topics.send(*pays[80:800])
    doomed.kill()
    assert set(decide(pays[80:])) == {"allowed", "blocked"}
    events = topics.read("events")
    limit = {"rule": "daily-spend", "tool": "pay", "amount": "amount", "limit": 5000}
    over, spent = spending(events, topics.read("decisions"), **limit)
    assert over == 0
    assert spent >= 0.99

    later = [next(world for world in worlds_on(number) if int(world[6:]) >= 40) for number in (0, 1)]
    looks = [call("look", f"look-{world}", world) | {"agent": "rogue"} for world in (LEFT, RIGHT, *later)]
    assert decide(looks) == ["blocked"] * 4
    topics.send(signed(Resume(world="*", id="resume", by="ann", agent="rogue")))
    assert decide([look | {"id": f"{look['id']}-again"} for look in looks]) == ["allowed"] * 4
    assert topics.read("rejects") == []
