"""Accuracy of the convergence score, beside the published formula (the method `opening`)."""

import functools
import re
import statistics
import time
import zlib
from collections.abc import Callable, Iterator
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from benchmarks.accuracy.other_embedders import MODELS, OtherEmbedder
from benchmarks.accuracy.planting import read_records
from benchmarks.accuracy.reasoning import Row, auroc
from phigate import THRESHOLD_STANDARD, compute_coherence_score
from phigate.scoring.text.models import Embeds
from phigate.text.embedder import Embedder

EMBEDDER_COLUMNS = ("Embedder", "AUROC", "Agreements pass", "Disagreements pass", "Hard answers", "`opening` AUROC")
_HARD_ANSWERS = Path(__file__).with_name("hard_answers")
# The other embedders are four times slower, so they are compared on one problem in this many.
_SAMPLE = 8


class Case(NamedTuple):
    outputs: list[str]
    agree: bool
    kind: str = ""
    correct: bool = False


class Scored(NamedTuple):
    scores: np.ndarray
    agree: np.ndarray

    @property
    def passed(self) -> np.ndarray:
        return self.scores >= THRESHOLD_STANDARD

    def ranking(self) -> str:
        return f"{auroc(self.scores[self.agree], self.scores[~self.agree]):.3f}"

    def passing(self, among: np.ndarray | slice) -> str:
        return f"{self.passed[among].mean():.1%}"

    def right(self, among: np.ndarray | slice = slice(None)) -> str:
        right = (self.passed == self.agree)[among]
        return f"{right.sum()} of {len(right)} ({right.mean():.0%})"


def rows(data: Path) -> list[Row]:
    """Rows of (measure, reference, target, phigate)."""
    return [*_answer_rows(data), *_solution_rows(_triples(data)), *_hard_rows(data), *_timings(data)]


def embedder_rows(data: Path) -> list[tuple[str, ...]]:
    triples, hard = _triples(data, _SAMPLE), _cases(_HARD_ANSWERS / "held_out.jsonl")
    table = []
    for name in ("all-MiniLM-L6-v2", *MODELS):
        embedder = OtherEmbedder(name) if name in MODELS else None
        opening, scored = _by_both_methods(triples, embedder)
        figures = scored.ranking(), scored.passing(scored.agree), scored.passing(~scored.agree)
        table.append((name, *figures, _score(hard, "conclusions", embedder).right(), opening.ranking()))
    return table


def _answer_rows(data: Path) -> Iterator[Row]:
    cases = _real_answers(data, held_out=True)
    both = _by_both_methods(cases)
    agree, lengths = both[0].agree, np.array([sum(map(len, case.outputs)) for case in cases])
    measure, reference, target, got = _row(f"Real answers agree, AUROC ({len(cases)})", "≥ 0.84", both, Scored.ranking)
    yield measure, f"{reference}; length {auroc(lengths[~agree], lengths[agree]):.3f}", target, got
    yield _row(f"Agreeing answers that pass 0.60 ({agree.sum()})", "≥ 85%", both, lambda s: s.passing(agree))
    yield _row(f"Disagreeing answers that pass 0.60 ({(~agree).sum()})", "≤ 33%", both, lambda s: s.passing(~agree))


def _timings(data: Path) -> Iterator[Row]:
    """On pairs that no other row scores, so that nothing comes from a cache."""
    short = [case for case in _real_answers(data, held_out=False) if max(map(len, case.outputs)) <= 300]
    seconds = []
    for case in short[:200]:
        start = time.process_time()
        compute_coherence_score(case.outputs)
        seconds.append(time.process_time() - start)
    figures = f"{1000 * statistics.median(seconds):.0f} ms, p95 {1000 * np.quantile(seconds, 0.95):.0f} ms"
    yield "Two answers of up to 300 characters, median CPU time", "", "≤ 60 ms", figures


def _real_answers(data: Path, held_out: bool) -> list[Case]:
    """A third is held out, by the question's checksum, because one question can have several pairs."""
    return [
        Case(record["outputs"], record["agree"])
        for record in read_records(data / "answers.jsonl")
        if (zlib.crc32(record["question"].encode()) % 3 == 0) == held_out
    ]


def _solution_rows(triples: list[Case]) -> Iterator[Row]:
    both = opening, default = _by_both_methods(triples)
    agree, correct = default.agree, np.array([case.correct for case in triples])
    yield _row(f"Three solutions end on the same answer, AUROC ({len(triples)} sets)", "≥ 0.97", both, Scored.ranking)
    yield _row(f"Agreements that pass 0.60 ({agree.sum()})", "≥ 90%", both, lambda s: s.passing(agree))
    yield _row(f"Disagreements that pass 0.60 ({(~agree).sum()})", "≤ 5%", both, lambda s: s.passing(~agree))
    yield _row("All sets that pass 0.60", "", both, lambda s: s.passing(slice(None)))
    yield _row("Passing sets whose answer is right", "", both, lambda s: f"{correct[s.passed].mean():.1%}")
    yield _row("Mean score of agreements", "", both, lambda s: f"{s.scores[agree].mean():.2f}")
    yield _row("Mean score of disagreements", "", both, lambda s: f"{s.scores[~agree].mean():.2f}")
    yield "Mean distance between the methods' scores", "", "", f"{np.abs(opening.scores - default.scores).mean():.2f}"
    yield "Correlation of the methods' scores", "", "", f"{np.corrcoef(opening.scores, default.scores)[0, 1]:.2f}"


def _hard_rows(data: Path) -> Iterator[Row]:
    for measure, path in (
        ("hard-answers.jsonl", data / "hard-answers.jsonl"),
        ("Hard answers, tuned on", _HARD_ANSWERS / "tuning.jsonl"),
    ):
        yield _row(measure, "≥ 85%", _by_both_methods(_cases(path)), Scored.right)
    held_out = _cases(_HARD_ANSWERS / "held_out.jsonl")
    both = _by_both_methods(held_out)
    yield _row("Hard answers, held out", "≥ 85%", both, Scored.right)
    kinds = np.array([case.kind for case in held_out])
    parts = {"agreeing": both[0].agree, "disagreeing": ~both[0].agree}
    for part, among in (parts | {kind: kinds == kind for kind in dict.fromkeys(kinds)}).items():
        yield _row(f"The same, {part}", "", both, lambda s, among=among: s.right(among))


def _row(measure: str, target: str, both: tuple[Scored, Scored], figure: Callable[[Scored], str]) -> Row:
    return measure, f"published formula {figure(both[0])}", target, figure(both[1])


def _by_both_methods(cases: list[Case], embedder: Embeds | None = None) -> tuple[Scored, Scored]:
    return _score(cases, "opening", embedder), _score(cases, "conclusions", embedder)


def _score(cases: list[Case], method: str, embedder: Embeds | None) -> Scored:
    """Without the question, as the gate scores alternatives."""
    scores = [
        compute_coherence_score(case.outputs, method=method, embedder=embedder or _remembering()).score
        for case in tqdm(cases, desc=method, leave=False, disable=None)
    ]
    return Scored(np.array(scores), np.array([case.agree for case in cases]))


@functools.cache
def _remembering() -> Embedder:
    """The default model, with room for every text, since both methods embed the same ones."""
    return Embedder(cache_size=50_000)


def _cases(path: Path) -> list[Case]:
    return [Case(record["outputs"], record["agree"], record.get("kind", "")) for record in read_records(path)]


def _triples(data: Path, every: int = 1) -> list[Case]:
    """Every three of a problem's solutions, as prose: without calculator marks or the answer line."""
    return [
        Case(
            [re.sub(r"<<.*?>>|(?m:^A:.*)", "", solution["text"]).strip() for solution in three],
            agree=len({solution["final"] for solution in three}) == 1,
            correct=all(solution["is_correct"] for solution in three),
        )
        for problem in read_records(data / "solutions.jsonl")[::every]
        for three in combinations(problem["solutions"], 3)
    ]
