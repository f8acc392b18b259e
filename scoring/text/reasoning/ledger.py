"""Follows each number of a calculation from the question, through the equations, to the answer."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from phigate.scoring.text.numbers import Number
from phigate.scoring.text.reasoning.equations import Equation
from phigate.scoring.text.reasoning.statements import Statement
from phigate.scoring.text.words import stem, topic_words

_UNIT = re.compile(r"[ -]?(?:(?:more|less|fewer|extra|total) )?([a-z]+)(?: ([a-z]+))?", re.IGNORECASE)
_PER = re.compile(r"(?: [a-z]+){0,3}?(?:/| per | an? | each | every )([a-z]+)", re.IGNORECASE)
_LABEL = re.compile(r"(?:#|\b(?:step|number|no\.|grade|room|page|day|week|month|year|round|option) )\Z", re.IGNORECASE)
_CLOCK = re.compile(r" ?[ap]\.?m\b|:\d\d| o['’]clock", re.IGNORECASE)
_RIVALS = 8


@dataclass(eq=False)
class Figure:
    """A number where it first appears: given by the question, worked out by `equation`, or else just stated."""

    number: Number
    statement: Statement
    given: bool = False
    equation: Equation | None = None
    operands: list["Figure"] = field(default_factory=list)
    uses: int = 0
    mentions: int = 0

    @property
    def written(self) -> str:
        return self.statement.text[self.number.start : self.number.end]

    @property
    def following(self) -> str:
        return self.statement.text[self.number.end : self.number.end + 60]

    @property
    def signs(self) -> str:
        """The operators that made it."""
        return re.sub(r"[^-+*/]", "", self.equation.left.symbols) if self.equation else ""

    @property
    def unit(self) -> frozenset[str]:
        """What it counts, from the words after it. Empty if they do not say."""
        match = _UNIT.match(self.following)
        if self.number.kind == "money" or (match and match[1].lower() in ("dollar", "dollars", "cents")):
            return frozenset("$")
        if self.number.kind != "plain" or not match or not topic_words(match[1]):
            return frozenset()
        return topic_words(f"{match[1]} {match[2] or ''}")

    @property
    def per(self) -> str:
        """For a rate, what it is per."""
        return stem(match[1].lower()) if (match := _PER.match(self.following)) else ""


class Calculation:
    """`givens` come from the question, `results` from equations, and `stated` from neither.

    `connected` holds the place of each statement that mostly takes its numbers from the question or earlier results.
    """

    def __init__(self, question: list[Statement], statements: list[Statement]) -> None:
        self.givens: list[Figure] = []
        self.results: list[Figure] = []
        self.stated: list[Figure] = []
        self.connected: set[int] = set()
        self._by_value: defaultdict[float, list[Figure]] = defaultdict(list)
        for part in question:
            for number in part.numbers:
                self._enter(Figure(number, part, given=True), self.givens)
        for statement in statements:
            self._read(statement)

    def _read(self, statement: Statement) -> None:
        worked = {side.numbers[0] for e in statement.equations for side in e if len(side.numbers) == 1}
        read: set[Number] = set()
        sources = []
        for equation in _collapsed(statement.equations):
            operands = [self._source(number, statement) for number in equation.left.numbers]
            for operand in operands:
                operand.uses += 1
            sources += operands
            read.update(equation.left.numbers)
            if len(equation.right.numbers) == 1:
                self._enter(Figure(equation.right.numbers[0], statement, False, equation, operands), self.results)
        worked |= {number for e in statement.equations for number in e.right.numbers}
        sources += [self._source(n, statement) for n in statement.numbers if n not in read and n not in worked]
        known = sum(bool(s.given or (s.equation and s.statement.at in self.connected)) for s in sources)
        if known and known >= len(sources) / 2:
            self.connected.add(statement.at)

    def _source(self, number: Number, statement: Statement) -> Figure:
        """The quantity that `number` refers to: one not used yet if there is one, else the latest."""
        rivals = [rival for value in (number.value, *number.parts) for rival in self._by_value[key(value)][-_RIVALS:]]
        for rival in rivals:
            rival.mentions += 1
        if not rivals:
            return self._enter(Figure(number, statement), self.stated)
        return min(reversed(rivals), key=lambda rival: (rival.uses > 0, rival.number.value != number.value))

    def _enter(self, quantity: Figure, book: list[Figure]) -> Figure:
        if not is_label(quantity):
            book.append(quantity)
        for value in _forms(quantity):
            self._by_value[value].append(quantity)
        return quantity


def is_label(quantity: Figure) -> bool:
    """Whether it names something, as in "horse #2", "3 pm" or "the 1959 penny", and so is not there to be used."""
    number = quantity.number
    if quantity.equation or number.kind != "plain":
        return False
    is_year = 1900 < number.value < 2100 and number.value % 100 and len(quantity.written) == 4
    before = quantity.statement.text[max(0, number.start - 8) : number.start]
    return bool(is_year or _LABEL.search(before) or _CLOCK.match(quantity.following) or before.endswith(":"))


def key(value: float) -> float:
    """Equal for two spellings of one value."""
    return float(f"{abs(value):.6g}")


def _collapsed(equations: list[Equation]) -> list[Equation]:
    """In "2 * (3 + 4) = 2 * 7 = 14" the first side makes the last, and the middle one only shows the working."""
    chains: list[Equation] = []
    for equation in equations:
        if chains and chains[-1].right is equation.left and len(equation.left.numbers) > 1:
            head = chains.pop().left
            chains.append(Equation(head if len(head.numbers) > 1 else equation.left, equation.right))
        else:
            chains.append(equation)
    return chains


def _forms(quantity: Figure) -> set[float]:
    """The ways in which a solution may write a quantity: 25% as 0.25, 0.75, 1.25 or a division by 4."""
    number, value = quantity.number, quantity.number.value
    forms = {value, *(part for part in number.parts if part != 1)}
    if number.kind == "percent" and value:
        forms |= {value / 100, 1 + value / 100, 1 - value / 100, 100 + value, 100 - value, 100 / value}
    elif number.kind in ("fraction", "multiple") and value:
        forms |= {1 / value, 100 * value, 1 + value, *([1 - value] if value < 1 else [])}
    elif number.kind == "money" and value < 1:
        forms.add(100 * value)
    elif quantity.following.startswith(" cent"):
        forms.add(value / 100)
    return {key(form) for form in forms}
