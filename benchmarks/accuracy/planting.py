"""Plants one of the five patterns in a correct solution."""

import json
import random
import re
from pathlib import Path
from typing import Literal, NamedTuple

from benchmarks.accuracy import wordings

Split = Literal["tuning", "held out"]

PATTERNS = ("premise_abandonment", "conclusion_drift", "confidence_inflation", "scope_creep", "circular_return")


class Solution(NamedTuple):
    problem: int
    question: str
    steps: list[str]
    answer: str
    correct: bool


class Planted(NamedTuple):
    question: str
    steps: list[str]


def read_records(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8-sig").split("\n") if line.strip()]


def read_split(path: Path, split: Split) -> list[tuple[int, dict]]:
    """Every third record is held out."""
    return [(at, record) for at, record in enumerate(read_records(path)) if (at % 3 == 0) == (split == "held out")]


def read_solutions(data: Path, split: Split) -> list[Solution]:
    """The solutions as prose, without calculator marks or the answer line."""
    return [
        Solution(at, record["question"], _prose(solution["text"]), record["target"], solution["is_correct"])
        for at, record in read_split(data / "solutions.jsonl", split)
        for solution in record["solutions"]
    ]


def plant_all(pattern: str, solutions: list[Solution], split: Split) -> list[Planted]:
    """Each correct solution of two steps or more, with `pattern` planted in one of the wordings of `split`."""
    rng = random.Random(pattern)
    sound = [solution for solution in solutions if solution.correct and len(solution.steps) > 1]
    return [
        _Planter(solution, rng.choice([s for s in sound if s.problem != solution.problem]), split, rng).plant(pattern)
        for solution in sound
    ]


class _Planter:
    def __init__(self, solution: Solution, other: Solution, split: Split, rng: random.Random) -> None:
        self._solution, self._other, self._split, self._rng = solution, other, split, rng

    def plant(self, pattern: str) -> Planted:
        steps, rng = list(self._solution.steps), self._rng
        match pattern:
            case "premise_abandonment":
                steps.insert(rng.choice([0, 0, 1]), self._say(wordings.PREMISES))
            case "conclusion_drift":
                steps[len(steps) - rng.randrange(2) :] = [self._say(wordings.CONCLUSIONS)]
            case "confidence_inflation":
                steps[0], steps[-1] = self._say(wordings.HEDGES, steps[0]), self._say(wordings.CERTAINTIES, steps[-1])
            case "scope_creep":
                steps.insert(rng.randint(1, len(steps)), self._say(wordings.DIGRESSIONS))
            case "circular_return":
                first = rng.randrange(len(steps) - 1)
                steps.insert(rng.randint(first + 2, len(steps)), self._say(wordings.RETURNS, steps[first]))
        return Planted(self._solution.question, steps)

    def _say(self, choices: dict[str, list[str]], step: str = "") -> str:
        wording = self._rng.choice(choices[self._split])
        step = step if step.endswith(".") else step + "."
        answer = self._solution.answer.replace(",", "")
        return wording.format(
            step=step,
            reworded=" ".join(wordings.SYNONYMS.get(word, word) for word in re.sub(r"([*+=])", r" \1 ", step).split()),
            bare=re.sub(r"[$\d(][\d\s$.,()*x/+%-]*=\s*", "", step),
            noun=self._rng.choice(re.findall(r"\d ([a-z]{3,}s)\b", self._solution.question) or ["items"]),
            answer=answer,
            wrong=int(float(answer)) + self._rng.randint(3, 40),
            other_fact=re.split(r"(?<=[a-z]{3}[.?]) ", self._other.question)[0],
            other_step=self._other.steps[0],
            other_end=self._other.steps[-1],
        )


def _prose(text: str) -> list[str]:
    return [re.sub(r"<<.*?>>", "", line) for line in text.splitlines() if line.strip() and not line.startswith("A:")]
