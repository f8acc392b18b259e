"""Accuracy and speed of the reasoning analysis, on the problems and wordings that it was not tuned on.

`python -m benchmarks.accuracy.reasoning DATA` prints these rows alone. With `--peer` it measures cot-coherence, which
must then be installed, on the same traces.
"""

import argparse
import importlib
import json
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.accuracy.planting import PATTERNS, Solution, plant_all, read_records, read_solutions, read_split

Row = tuple[str, str, str, str]
Analyze = Callable[..., Any]

# cot-coherence 0.2.0, as measured by `--peer`.
PEER = {
    "Coding thoughts with any flag": "31.7%",
    "Coding thoughts with a high or critical flag": "27.5%",
    "Coding thoughts over 1,000 characters with any flag": "96.1%",
    "Coding thoughts over 1,000 characters with a high or critical flag": "92.3%",
    "Coding thoughts called incoherent": "2.9%",
    "A low score marks a command that fails, AUROC": "0.44",
    "Short traces that go against their own facts, called incoherent": "0 of 24",
    "Short sound traces called incoherent": "0 of 24",
    "Planted premise abandonment is named": "0.33",
    "Planted conclusion drift is named": "0.32",
    "Planted confidence inflation is named": "0.01",
    "Planted scope creep is named": "0.04",
    "Planted circular return is named": "0.98",
    "Correct solutions with any flag": "39.6%",
    "Wrong solutions with any flag": "57.1%",
    "A low score marks a wrong solution, AUROC": "0.60",
    "A low score marks a mistake (mistakes.jsonl), AUROC": "0.78",
    "The same, logical deduction": "0.95",
    "The same, multistep arithmetic": "0.73",
    "The same, tracking shuffled objects": "0.49",
    "The same, word sorting": "0.66",
    "Support agents' thoughts called incoherent": "0 of 84",
}


def rows(data: Path) -> list[Row]:
    """Rows of (measure, reference, target, phigate)."""
    from phigate import analyze

    return [
        (
            measure,
            "; ".join(filter(None, [PEER.get(measure) and f"cot-coherence {PEER[measure]}", baseline])),
            target,
            got,
        )
        for measure, baseline, target, got in _measure(analyze, data)
    ]


def auroc(higher: Sequence[float] | np.ndarray, lower: Sequence[float] | np.ndarray) -> float:
    """The chance that one of `higher` is above one of `lower`, a tie counting half."""
    return float((np.sign(np.subtract.outer(higher, lower)).mean() + 1) / 2)


def _measure(analyze: Analyze, data: Path) -> Iterator[Row]:
    solutions = read_solutions(data, "held out")
    yield from _coding_thoughts(analyze, data)
    yield from _agent_traces(analyze)
    yield from _planted(analyze, solutions)
    yield from _solutions(analyze, solutions)
    yield from _mistakes(analyze, data)
    yield from _agent_thoughts(analyze, data)
    yield from _timings(analyze, solutions)


def _coding_thoughts(analyze: Analyze, data: Path) -> Iterator[Row]:
    """Every run solved its task, so any flag counts as a false alarm."""
    runs = [run for _, run in read_split(data / "coding.runs.jsonl", "held out")]
    calls = [(run["goal"], call) for run in runs for call in run["calls"] if call["thought"].strip()]
    reports = [analyze(call["thought"], original_question=goal) for goal, call in calls]
    lengths = np.array([len(call["thought"]) for _, call in calls])
    flagged = np.array([bool(report.flags) for report in reports])
    grave = np.array([any(flag.severity.value in ("high", "critical") for flag in r.flags) for r in reports])
    for name, among in (("Coding thoughts", lengths > 0), ("Coding thoughts over 1,000 characters", lengths > 1000)):
        yield f"{name} with any flag", "", "≤ 10%", _share(flagged[among])
        yield f"{name} with a high or critical flag", "", "≤ 3%", _share(grave[among])
    yield "Coding thoughts called incoherent", "", "", _share([not report.is_coherent for report in reports])
    scores, failed = np.array([r.overall_score for r in reports]), np.array([bool(call["exit"]) for _, call in calls])
    baseline = f"length {auroc(lengths[failed], lengths[~failed]):.2f}"
    yield "A low score marks a command that fails, AUROC", baseline, "", f"{auroc(scores[~failed], scores[failed]):.2f}"


def _agent_traces(analyze: Analyze) -> Iterator[Row]:
    traces = read_records(Path(__file__).with_name("agent_traces") / "held_out.jsonl")
    sound = np.array([trace["sound"] for trace in traces])
    found = np.array([not analyze(t["reasoning"], original_question=t["goal"]).is_coherent for t in traces])
    yield "Short traces that go against their own facts, called incoherent", "", "≥ 75%", _share(found[~sound])
    yield "Short sound traces called incoherent", "", "", _share(found[sound])


def _share(marks: Sequence[bool] | np.ndarray) -> str:
    return f"{np.sum(marks)} of {len(marks)} ({np.mean(marks):.1%})"


def _planted(analyze: Analyze, solutions: list[Solution]) -> Iterator[Row]:
    for pattern in PATTERNS:
        reports = [
            analyze(steps=p.steps, original_question=p.question) for p in plant_all(pattern, solutions, "held out")
        ]
        recall = statistics.mean(any(flag.type.value == pattern for flag in report.flags) for report in reports)
        yield f"Planted {pattern.replace('_', ' ')} is named", "", "≥ 0.80", f"{recall:.2f}"


def _solutions(analyze: Analyze, solutions: list[Solution]) -> Iterator[Row]:
    reports = [analyze(steps=solution.steps, original_question=solution.question) for solution in solutions]
    wrong = np.array([not solution.correct for solution in solutions])
    flagged = np.array([bool(report.flags) for report in reports])
    yield "Correct solutions with any flag", "", "≤ 10%", f"{flagged[~wrong].mean():.1%}"
    yield "Wrong solutions with any flag", "", "", f"{flagged[wrong].mean():.1%}"
    yield _ranking("A low score marks a wrong solution, AUROC", "≥ 0.75", reports, wrong)
    without_hints = np.array([report.overall_score if report.flags else 1 for report in reports])
    yield (
        "The same, scoring 1 where there is no flag",
        "",
        "",
        f"{auroc(without_hints[~wrong], without_hints[wrong]):.2f}",
    )


def _mistakes(analyze: Analyze, data: Path) -> Iterator[Row]:
    traces = read_records(data / "mistakes.jsonl")
    reports = [analyze(steps=trace["steps"], original_question=trace["question"]) for trace in traces]
    wrong = np.array([trace["mistake_index"] is not None for trace in traces])
    yield _ranking("A low score marks a mistake (mistakes.jsonl), AUROC", "", reports, wrong)
    for task in sorted({trace["task"] for trace in traces}):
        chosen = [at for at, trace in enumerate(traces) if trace["task"] == task]
        yield _ranking(f"The same, {task.replace('_', ' ')}", "", [reports[at] for at in chosen], wrong[chosen])


def _ranking(measure: str, target: str, reports: list[Any], wrong: np.ndarray) -> Row:
    scores, lengths = np.array([(report.overall_score, len(report.steps)) for report in reports]).T
    baseline = f"step count {auroc(lengths[wrong], lengths[~wrong]):.2f}"
    return measure, baseline, target, f"{auroc(scores[~wrong], scores[wrong]):.2f}"


def _agent_thoughts(analyze: Analyze, data: Path) -> Iterator[Row]:
    """What real agents passed to their `think` tool, with the user's first message as the question."""
    incoherent = []
    for name in ("airline", "retail"):
        for messages in (run["messages"] for run in read_records(data / f"{name}.runs.jsonl")):
            goal = next(message["content"] for message in messages if message["role"] == "user")
            calls = [call["function"] for message in messages for call in message.get("tool_calls") or []]
            thoughts = [json.loads(call["arguments"])["thought"] for call in calls if call["name"] == "think"]
            incoherent += [not analyze(thought, original_question=goal).is_coherent for thought in thoughts]
    yield "Support agents' thoughts called incoherent", "", "", _share(incoherent)


def _timings(analyze: Analyze, solutions: list[Solution]) -> Iterator[Row]:
    """Each step has a number of its own in it, so that no embedding comes from the cache."""
    serial = count(1000)
    pool = (f"{next(serial)} {step}" for solution in solutions for step in solution.steps)
    for length, repeats, target in ((20, 25, "≤ 400 ms"), (200, 5, "")):
        seconds = []
        for solution in solutions[:repeats]:
            steps, question = [next(pool) for _ in range(length)], f"{next(serial)} {solution.question}"
            start = time.process_time()
            analyze(steps=steps, original_question=question)
            seconds.append(time.process_time() - start)
        yield f"A {length}-step trace, median CPU time", "", target, f"{1000 * statistics.median(seconds):.0f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peer", action="store_true", help="measure cot-coherence")
    parser.add_argument("--times", action="store_true", help="measure only the times")
    options = parser.parse_args()
    analyze = importlib.import_module("cot_coherence" if options.peer else "phigate").analyze
    solutions = read_solutions(options.data, "held out")
    for row in _timings(analyze, solutions) if options.times else _measure(analyze, options.data):
        print(*filter(None, row), sep=" | ", flush=True)


if __name__ == "__main__":
    main()
