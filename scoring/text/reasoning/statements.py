"""The sentences of a trace, each read once for its words, numbers and equations."""

import math
import re
from dataclasses import dataclass
from functools import cached_property

from phigate.scoring.text.numbers import Number, find_numbers
from phigate.scoring.text.reasoning.equations import Equation, find_equations
from phigate.scoring.text.reasoning.stance import unframed
from phigate.scoring.text.reasoning.words import topic_words
from phigate.scoring.text.sentences import split_sentences

# Past this many, neighbouring sentences are read as one, which bounds the pairwise comparisons.
MAX_STATEMENTS = 600
_LIST_MARKER = re.compile(r"\A(?:[-*•] |(?:step )?\d{1,3}[.):] )", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Statement:
    """One sentence. `at` is its place among the trace's sentences, and `step` the index of its step."""

    at: int
    step: int
    text: str

    @cached_property
    def claim(self) -> str:
        return unframed(self.text)

    @cached_property
    def topic(self) -> frozenset[str]:
        return topic_words(self.claim)

    @cached_property
    def numbers(self) -> list[Number]:
        """Its quantities. An ordinal is a name, and "one" is mostly a pronoun."""
        return [n for n in self._all_numbers if n.kind != "ordinal" and not (n.spelled and n.value == 1)]

    @cached_property
    def values(self) -> frozenset[float]:
        return frozenset(number.value for number in self.numbers)

    @cached_property
    def equations(self) -> list[Equation]:
        return find_equations(self.text, self._all_numbers) if len(self._all_numbers) > 1 else []

    @cached_property
    def computes(self) -> bool:
        return any(len(equation.left.numbers) > 1 or len(equation.right.numbers) > 1 for equation in self.equations)

    @property
    def gist(self) -> str:
        """The text with each bare sum cut down to its result. Working has no topic, and is slow to embed."""
        kept, position = [], 0
        for left, right in self.equations:
            if "w" not in left.symbols:
                kept.append(self.text[position : left.numbers[0].start].rstrip("("))
                position = right.numbers[0].start
        return "".join(kept) + self.text[position:]

    @cached_property
    def _all_numbers(self) -> list[Number]:
        return find_numbers(self.text)


def read_statements(steps: list[tuple[int, str]]) -> list[Statement]:
    """The sentences of `steps`, which are pairs of an index and a text."""
    sentences = [(step, _LIST_MARKER.sub("", sentence)) for step, text in steps for sentence in split_sentences(text)]
    size = max(1, math.ceil(len(sentences) / MAX_STATEMENTS))
    groups = (sentences[start : start + size] for start in range(0, len(sentences), size))
    return [Statement(at, group[0][0], "\n".join(text for _, text in group)) for at, group in enumerate(groups)]
