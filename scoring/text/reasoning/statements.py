"""The sentences of a trace, each read once for its words, numbers and equations. Code blocks and logs are left out."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from phigate.models.reasoning import ReasoningStep
from phigate.scoring.text.markup import CODE_BLOCK, CODE_SPAN, plain
from phigate.scoring.text.numbers import Number, find_numbers
from phigate.scoring.text.reasoning.equations import Equation, find_equations
from phigate.scoring.text.reasoning.stance import INTENT, NEWS, ORDER, unframed
from phigate.scoring.text.sentences import split_sentences
from phigate.scoring.text.words import topic_words

# Past this many, neighbouring sentences are read as one, which bounds the pairwise comparisons.
MAX_STATEMENTS = 600
_LIST_MARKER = re.compile(r"\A(?:#{1,3} )?(?:[-*•] |(?:step )?\d{1,3}[.):] )?", re.IGNORECASE)
_CALCULATOR_MARK = re.compile(r"<<[^<>]{1,200}>>")
_QUOTED_LINE = re.compile(
    r"""\s*+(?:>|\$ [a-z]|Traceback |File "|\[?\d{4}-\d\d-\d\d[T ]\d|\[?(?:DEBUG|INFO|WARN\w*|ERROR|FAIL\w*)[]: ]"""
    r"""|[\w.]{1,80}(?:Error|Exception):|`[^`]++`\W*+\Z)"""
)
_QUOTATION = re.compile(r'(?<!\w)["“][^"“”\n]{1,300}+["”]')
_IDENTIFIER = re.compile(r"(?<![\w./])(?=[\w./]{0,80}(?:[a-z]{2}[_.][a-z]{2}|/\w{1,40}[/.][a-z]|[a-z]\(\)))[\w./]++")


@dataclass(frozen=True, eq=False)
class Statement:
    """One sentence. `at` is its place among the trace's sentences, and `step` the index of its step.

    A new `episode` starts wherever the writer learns something: at quoted code or output, a result or a correction.
    What is said after that may fairly repeat or reverse what was said before.
    """

    at: int
    step: int
    text: str
    episode: int = 0
    is_thinking: bool = False

    @cached_property
    def own_words(self) -> str:
        """The text without the code and the words that it quotes."""
        return _QUOTATION.sub('"…"', CODE_SPAN.sub("`…`", self.text))

    @cached_property
    def code(self) -> frozenset[str]:
        """The code that it quotes, and the files and functions that it names."""
        spans = [span.strip("`") for span in CODE_SPAN.findall(self.text)]
        return frozenset(spans + [name.rstrip(".") for name in _IDENTIFIER.findall(CODE_SPAN.sub("", self.text))])

    @cached_property
    def is_plan(self) -> bool:
        return bool(INTENT.search(self.own_words) or ORDER.match(self.text))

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
        return find_equations(self._without_code, self._all_numbers) if len(self._all_numbers) > 1 else []

    @cached_property
    def wrong_equations(self) -> list[Equation]:
        """Those that it asserts, and not those that it asks about or quotes."""
        if self.text.endswith("?"):
            return []
        wrong = [equation for equation in self.equations if equation.is_wrong()]
        quoted = [range(*quotation.span()) for quotation in _QUOTATION.finditer(self.text)]
        return [each for each in wrong if not any(each.left.numbers[0].start in span for span in quoted)]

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
        return find_numbers(self._without_code)

    @cached_property
    def _without_code(self) -> str:
        """As long as the text, so that a number's span holds in both. To an equation, "|" is something unread."""
        return CODE_SPAN.sub(lambda span: "|" * len(span[0]), self.text)


def read_statements(steps: Sequence[ReasoningStep]) -> list[Statement]:
    sentences = list(_sentences(steps))
    size = max(1, math.ceil(len(sentences) / MAX_STATEMENTS))
    groups = (sentences[start : start + size] for start in range(0, len(sentences), size))
    return [replace(group[0], at=at, text="\n".join(s.text for s in group)) for at, group in enumerate(groups)]


def _sentences(steps: Sequence[ReasoningStep]) -> Iterator[Statement]:
    # A code block can span steps, so it is found in all of them together. Each of its lines becomes a quoted one.
    whole = CODE_BLOCK.sub(lambda block: ">" + "\n>" * block[0].count("\n"), "\n".join(step.text for step in steps))
    lines, episode = iter(whole.split("\n")), 0
    for step in steps:
        text = "\n".join(islice(lines, step.text.count("\n") + 1))
        for line in plain(_CALCULATOR_MARK.sub("", text)).split("\n"):
            if _QUOTED_LINE.match(line):
                episode += 1
                continue
            for sentence in filter(None, (_LIST_MARKER.sub("", each) for each in split_sentences(line))):
                episode += bool(NEWS.search(sentence))
                yield Statement(0, step.index, sentence, episode, bool(step.metadata.get("thinking")))
