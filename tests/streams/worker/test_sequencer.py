"""Parking, with crashes at any point, against stepping the same log straight through."""

import json
import random
from typing import NamedTuple

import pytest

from phigate.models.policy.file import parse_policy
from phigate.models.text import TextScores
from phigate.models.wire import InvalidEvent, parse_event
from phigate.scoring.driver import Driver
from phigate.scoring.engine import Engine
from phigate.streams.worker import sequencer as sequencing
from phigate.streams.worker.checkpoints import Checkpoint
from phigate.streams.worker.sequencer import Sequencer
from tests.streams.worker.events import at_most, deploy, policy_event

POLICY = parse_policy(at_most(1))
SCORES = TextScores(reasoning=0.65)


class Record(NamedTuple):
    offset: int
    value: bytes
    timestamp: int = 1_800_000_000_000
    timestamp_type: int = 1
    headers: tuple = ()


def random_log(chance):
    def event(number):
        kind, world = chance.random(), f"w{chance.randrange(4)}"
        if kind < 0.04:
            return policy_event(at_most(chance.randrange(1, 9)))
        fields = {"reasoning": "Because."} if kind < 0.3 else {"lease": "long"} if kind < 0.4 else {}
        return deploy(f"a{number}", world, service=f"s{chance.randrange(3)}", **fields)

    return [Record(number, json.dumps(event(number)).encode(), 1_800_000_000_000 + number) for number in range(80)]


def straight_through(log):
    engine, outputs = Engine(POLICY), []
    for record in log:
        try:
            event = parse_event(record.value)
            outputs += engine.step(event, record.timestamp / 1000, engine.text_request(event) and SCORES)
        except InvalidEvent as error:
            outputs += engine.refuse(record.value, error, record.timestamp / 1000)
    return outputs, dict(engine.dump())


def recovered(stored, commit, waiting):
    engine = Engine(POLICY)
    for key, value in stored.items():
        engine.load(key, value)
    engine.restored()
    waiting.clear()
    return Sequencer(Driver(engine), 0, commit, lambda world, _: waiting.append(world), lambda _: None)


def test_a_parked_worlds_texts_are_expected_at_once_with_the_goals_that_they_will_have():
    def goal(text):
        return {"type": "session", "world": "w", "id": text, "session": "s", "goal": text}

    def call(text):
        return {"type": "action", "world": "w", "id": text, "session": "s", "agent": "a", "name": text}

    events = [goal("first"), call("one"), call("two"), goal("second"), call("three")]
    asked, expected = [], []
    checkpoint = Checkpoint("lineage", 1, 0, {}, [])
    sequencer = Sequencer(Driver(Engine()), 0, checkpoint, lambda _, request: asked.append(request), expected.append)
    sequencer.feed([Record(at, json.dumps(event).encode()) for at, event in enumerate(events)], len(events))
    assert [request[:2] for request in expected] == [("first", "one"), ("first", "two"), ("second", "three")]
    assert asked == expected[:1]
    for _ in expected:
        sequencer.resume("w", TextScores(goal_cosine=0.5))
    assert (asked, sequencer.parked_events) == (expected, 0)


@pytest.mark.parametrize("seed", range(20))
def test_each_world_gets_the_same_outputs_however_scores_commits_and_crashes_fall(seed, monkeypatch):
    chance = random.Random(seed)
    monkeypatch.setattr(sequencing, "MAX_PARKED_EVENTS", chance.choice([3, 1000]))
    log, stored, published, waiting = random_log(chance), {}, [], []
    commit = Checkpoint("lineage", 1, 0, {}, [])
    sequencer = recovered(stored, commit, waiting)
    while commit.first_unapplied < len(log):
        move = chance.choices(["fetch", "score", "commit", "crash"], [6, 3, 4, 1])[0]
        if move == "fetch" and not sequencer.blocked:
            records = log[sequencer.next_offset :][: chance.randrange(1, 8)]
            sequencer.feed(records, sequencer.next_offset + len(records))
        elif move == "score" and waiting:
            sequencer.resume(waiting.pop(chance.randrange(len(waiting))), SCORES)
        elif move == "commit":
            sealed = sequencer.seal()
            stored.update(sealed.drained.changes)
            published += sealed.drained.outputs
            commit = commit._replace(position=sealed.position, parked=sealed.parked)
        elif move == "crash":
            sequencer = recovered(stored, commit, waiting)

    outputs, state = straight_through(log)
    assert sorted(published, key=lambda output: output.world) == sorted(outputs, key=lambda output: output.world)
    assert {key: value for key, value in stored.items() if value} == state


def test_intake_stops_when_too_much_is_parked(monkeypatch):
    monkeypatch.setattr(sequencing, "MAX_PARKED_EVENTS", 5)
    sequencer = recovered({}, Checkpoint("lineage", 1, 0, {}, []), [])
    sequencer.feed([Record(n, json.dumps(deploy(f"a{n}", reasoning="Because.")).encode()) for n in range(50)], 50)
    assert (sequencer.blocked, sequencer.parked_events, sequencer.seal().position) == (True, 5, 5)


def test_an_action_stamped_by_its_senders_clock_is_blocked():
    sequencer = recovered({}, Checkpoint("lineage", 1, 0, {}, []), [])
    sequencer.feed([Record(0, json.dumps(deploy("a")).encode(), timestamp=2**62, timestamp_type=0)], 1)
    sealed = sequencer.seal()
    assert [json.loads(body)["status"] for topic, _, body in sealed.drained.outputs if topic == "decisions"] == [
        "blocked"
    ]
    assert sealed.drained.changes == []
