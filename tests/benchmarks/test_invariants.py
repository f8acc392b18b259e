"""The fault benchmark's own checks find nothing in a sound gate, and each finds a gate that allows everything."""

import itertools
import json
from types import SimpleNamespace

import pytest

from benchmarks.faults import invariants
from benchmarks.faults.workers import POLICY
from benchmarks.faults.workload import Workload
from phigate.models.policy.file import load_policy
from phigate.models.wire import parse_event
from phigate.scoring.engine import Engine

CHECKS = [
    invariants.double_allows,
    invariants.payouts_over_the_limit,
    invariants.unverified_payouts,
    lambda events, allowed: len(invariants.actions_during_halts(events) & allowed),
]


@pytest.fixture(scope="module")
def run():
    sent = [event for _, event in itertools.islice(Workload(1, 3).records(), 1_500) if event.get("name") != "broken"]
    log = [SimpleNamespace(partition=0, value=json.dumps(event).encode()) for event in sent]
    engine = Engine(load_policy(POLICY))
    outputs = [out for number, record in enumerate(log) for out in engine.step(parse_event(record.value), number / 50)]
    return invariants.in_deciding_order(log, 1), [json.loads(out.body) for out in outputs if out.topic == "decisions"]


@pytest.mark.parametrize("check", CHECKS)
def test_a_check_tells_a_sound_gate_from_one_that_allows_everything(run, check):
    events, decisions = run
    assert check(events, {(d["world"], d["action"]) for d in decisions if d["status"] == "allowed"}) == 0
    assert check(events, {(d["world"], d["action"]) for d in decisions}) > 0
