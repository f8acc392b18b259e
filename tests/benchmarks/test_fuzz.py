"""A short, seeded part of the fuzz benchmark. It runs under the caps, and leaves the finer costs to the benchmark."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.fuzz.oracle import objection

PAYMENT = {
    "type": "action",
    "world": "w",
    "id": "a",
    "session": "s",
    "agent": "a",
    "name": "pay",
    "args": {"amount": 5},
}


def test_no_mutated_or_costly_input_crashes_the_gate_or_is_wrongly_allowed():
    command = [sys.executable, "-m", "benchmarks.fuzz", "--inputs=5000", "--costly=20", "--no-costs"]
    run = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert run.returncode == 0, run.stdout + run.stderr
    assert all(answer in run.stdout for answer in ("allowed", "blocked", "rejected"))


@pytest.mark.parametrize(
    "change",
    [{"args": {"amount": "5"}}, {"args": {"amount": 1001}}, {"lease": float("nan")}, {"dryRun": "no"}, {"sesion": "s"}],
)
def test_the_oracle_objects_to_a_malformed_action(change):
    assert objection(json.dumps(PAYMENT).encode(), under_the_fuzz_policy=True) is None
    assert objection(json.dumps({**PAYMENT, **change}).encode(), under_the_fuzz_policy=True)
