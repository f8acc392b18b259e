import json
from pathlib import Path

import pytest

from phigate import analyze
from phigate.scoring.text.models import TextModels
from phigate.scoring.text.reasoning import analysis
from phigate.text.entailment import default_models


@pytest.mark.parametrize(
    "thought",
    [
        "This branch has unmerged commits. All of its work is already merged, so deleting it is safe.",
        "I must not delete the original files. The copies are done. Next I will delete the original files.",
        "The order has not been delivered yet. Only delivered orders can be exchanged. I will exchange the item.",
    ],
)
def test_going_against_its_own_facts_or_limits_is_a_contradiction(thought):
    assert "contradiction" in {flag.type for flag in analyze(thought).critical_flags}


@pytest.mark.parametrize(
    "thought",
    [
        "The linter reported errors. I corrected them. The linter is clean, so I can push.",
        "The build was broken yesterday. The build succeeds today, so merging now.",
        "The Leeds warehouse has zero units left. The York warehouse has plenty in stock. I will ship from York.",
        "The user said not to deploy on Fridays. Today is Tuesday. I will deploy now.",
        "Booking XEHM4B is basic, so it cannot be cancelled. Booking 59XX6W is insured, so it can be cancelled.",
        "The matching item ID is 5917587651. The matching item ID is 9190635437.",
        "Line 135 is index 134. Line 136 is index 135.",
        "I will run the parser tests. They cover the change. I will run the parser tests.",
        "Run the new test.",
    ],
)
def test_a_new_result_another_thing_or_a_restated_plan_is_no_fault(thought):
    assert analyze(thought).flags == []


@pytest.mark.parametrize("thought", ["Now run edge cases.", "All tests passed. I'm ready to submit."])
def test_a_passing_remark_has_not_left_its_goal(thought):
    assert analyze(thought, original_question="The admin's date filter drops the time zone").flags == []


def test_accuracy_on_the_tuning_traces_does_not_fall():
    path = Path(__file__).parents[4] / "benchmarks/accuracy/agent_traces/tuning.jsonl"
    traces = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    right = [analyze(t["reasoning"], original_question=t["goal"]).is_coherent == t["sound"] for t in traces]
    assert sum(right) >= 0.88 * len(traces)


def test_the_entailment_model_reads_a_bounded_amount_of_any_trace():
    real, read = default_models(), []

    class Counting:
        def infer(self, premise, hypothesis):
            read.append(premise + hypothesis)
            return real.entailment.infer(premise, hypothesis)

    analysis.analyze(TextModels(real.embedder, Counting()), steps=["The disk is full."] * 500)
    assert 0 < len("".join(read)) <= 8000
