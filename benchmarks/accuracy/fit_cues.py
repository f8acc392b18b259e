"""Fits and cross-validates the points of the bookkeeping cues: `python -m benchmarks.accuracy.fit_cues DATA`."""

import sys
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks.accuracy.planting import Solution, read_solutions
from benchmarks.accuracy.reasoning import auroc
from phigate.models.reasoning import ReasoningStep
from phigate.scoring.text.reasoning.bookkeeping import CUES, MAX_SIGHTINGS
from phigate.scoring.text.reasoning.trace import Trace
from phigate.text.entailment import default_models

FOLDS = 5


def sightings(solution: Solution) -> list[int]:
    trace = Trace(
        [ReasoningStep(index=at, text=text) for at, text in enumerate(solution.steps)],
        solution.question,
        default_models(),
    )
    return [len(list(islice(cue.find(trace), MAX_SIGHTINGS))) if trace.is_calculation else 0 for cue in CUES]


def fit(counts: np.ndarray, wrong: np.ndarray) -> np.ndarray:
    """Logistic regression by Newton's method, with a unit ridge. Returns the weights without the intercept."""
    design = np.column_stack([counts, np.ones(len(counts))])
    weights = np.zeros(design.shape[1])
    for _ in range(25):
        chance = 1 / (1 + np.exp(-design @ weights))
        curvature = design.T * (chance * (1 - chance)) @ design + np.eye(len(weights))
        weights += np.linalg.solve(curvature, design.T @ (wrong - chance) - weights)
    return weights[:-1]


def main(data: Path) -> None:
    solutions = read_solutions(data, "tuning")
    counts = np.array([sightings(solution) for solution in solutions])
    wrong = np.array([not solution.correct for solution in solutions])
    print(f"{'cue':20} in use  fitted  correct  wrong")
    for cue, points, seen in zip(CUES, fit(counts, wrong), counts.T > 0, strict=True):
        shares = f"{seen[~wrong].mean():8.1%} {seen[wrong].mean():6.1%}"
        print(f"{cue.find.__name__:20} {cue.points:6.1f} {points:7.1f} {shares}")

    fold = np.array([solution.problem % FOLDS for solution in solutions])
    totals = np.zeros(len(solutions))
    for left_out in range(FOLDS):
        totals[fold == left_out] = counts[fold == left_out] @ fit(counts[fold != left_out], wrong[fold != left_out])
    print(f"AUROC of the cues alone, cross-validated by problem: {auroc(totals[wrong], totals[~wrong]):.3f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
