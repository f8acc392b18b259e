"""A trace as the detectors see it: its sentences, the path of its numbers, and how close they are in meaning."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property, wraps
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from phigate.models.reasoning import ReasoningStep
from phigate.scoring.text.markup import CODE_BLOCK
from phigate.scoring.text.models import TextModels
from phigate.scoring.text.reasoning.ledger import Calculation
from phigate.scoring.text.reasoning.statements import Statement, read_statements

_Reading = TypeVar("_Reading")
_EMBEDDED_CHARACTERS = 400
_ASKS = re.compile(r"\b(?:how|what|which|calculate|find|determine|compute)\b", re.IGNORECASE)
_ASKS_QUANTITY = re.compile(r"\b(?:how (?!do|can|should|to)\w+|what|calculate|compute)\b|=\s*\Z", re.IGNORECASE)


class Trace:
    """The sentences of the steps and of the question. Nothing is embedded until a detector asks for a similarity."""

    def __init__(self, steps: Sequence[ReasoningStep], question: str, models: TextModels) -> None:
        self.models = models
        self.statements = read_statements(steps)
        self.question = Statement(-1, -1, question.strip())
        self.question_parts = read_statements([ReasoningStep(index=-1, text=question)])
        self._quotes_code = any(CODE_BLOCK.search(step.text) for step in steps)
        self.readings: dict[object, Any] = {}

    @cached_property
    def ask(self) -> str:
        """The part of the question that asks, without the facts that lead up to it."""
        asking = [part.text for part in self.question_parts if "?" in part.text] or [
            part.text for part in self.question_parts[-1:]
        ]
        sentence = asking[-1] if asking else ""
        return sentence[opener.start() :] if (opener := _ASKS.search(sentence)) else sentence

    @cached_property
    def is_calculation(self) -> bool:
        """Whether this works out a quantity from the question's numbers, so that every number should have a source.

        An agent's sums are not of this kind: their numbers come from tool results, which the trace does not hold.
        """
        if not self.question.numbers or not any(statement.computes for statement in self.statements):
            return False
        ledger = self.ledger
        from_question = sum(given.mentions > 0 for given in ledger.givens)
        needed = 1 if _ASKS_QUANTITY.search(self.question.text) else max(2, len(ledger.stated))
        return from_question >= needed and len(ledger.stated) <= 3 * from_question + 2

    @cached_property
    def is_about_code(self) -> bool:
        """Whether it quotes code or names files. Its steps then rest on much that the trace does not hold."""
        return self._quotes_code or any(statement.code for statement in self.statements)

    def novel_words(self, statement: Statement, *others: Statement) -> frozenset[str]:
        """The topic words of `statement` that are in neither the question nor `others`."""
        return statement.topic.difference(self.question.topic, *(other.topic for other in others))

    @cached_property
    def ledger(self) -> Calculation:
        return Calculation(self.question_parts, self.statements)

    @cached_property
    def corrected(self) -> set[Statement]:
        """The statements whose wrong sums the writer has since taken back, and done rightly."""
        slips = [statement for statement in self.statements if statement.wrong_equations]
        last_right = {
            equation.left.working: statement.episode
            for statement in (self.statements if slips else ())
            for equation in statement.equations
            if not equation.is_wrong()
        }
        return {
            slip
            for slip in slips
            if all(last_right.get(equation.left.working, 0) > slip.episode for equation in slip.wrong_equations)
        }

    @cached_property
    def similarity(self) -> NDArray[np.float32]:
        """The cosine between each two statements."""
        return self._vectors @ self._vectors.T

    @cached_property
    def to_question(self) -> NDArray[np.float32]:
        """The cosine between each statement and the question, or 0 without one."""
        return self.cosines_to(self.question.text[-4 * _EMBEDDED_CHARACTERS :])

    @cached_property
    def _vectors(self) -> NDArray[np.float32]:
        return self.models.embedder.embed([statement.gist[:_EMBEDDED_CHARACTERS] for statement in self.statements])

    def cosines_to(self, text: str) -> NDArray[np.float32]:
        """The cosine between each statement and `text`."""
        if not text:
            return np.zeros(len(self.statements), np.float32)
        cosines: NDArray[np.float32] = self._vectors @ self.models.embedder.embed([text])[0]
        return cosines


def once_per_trace(read: Callable[[Trace], _Reading]) -> Callable[[Trace], _Reading]:
    """Keeps the result with the trace, for a reading that several detectors share."""

    @wraps(read)
    def cached(trace: Trace) -> _Reading:
        if read not in trace.readings:
            trace.readings[read] = read(trace)
        return cast(_Reading, trace.readings[read])

    return cached
