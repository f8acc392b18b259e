"""Reads the arithmetic in a sentence, such as "25 bars * 40 g/bar = 1000 g", and says whether it holds.

The sentence becomes a string of one symbol a token, so that a side of an equation is found by a pattern. A side that
touches a variable, a clock time or anything else unread is never judged. All arithmetic is on floats, so it is bounded.
"""

import math
import operator
import re
from collections.abc import Sequence
from typing import NamedTuple

from phigate.scoring.text.numbers import Number

_MAX_TOKENS = 200
_TOKEN = re.compile(r"(?:divided|multiplied) by\b|[^\W\d_]++(?:['’-][^\W\d_]++)*+|[=<>!]=|\*\*|\S", re.IGNORECASE)
_SYMBOLS = {sign: sign for sign in "+-*/()="} | {"−": "-", "–": "-", "×": "*", "·": "*", "÷": "/", "[": "(", "]": ")"}
_SYMBOLS |= {"plus": "+", "minus": "-", "multiplied by": "*", "divided by": "/", "equals": "=", "$": "", "\\": ""}
_CLAUSE_WORD = re.compile(
    "is|are|was|were|be|ha[sd]|have|so|then|and|or|but|because|which|that|if|gives|gets?|makes|to|means"
)
_UNREAD = frozenset(["am", "pm", "mod", "sqrt", "log", "squared", "cubed", "remainder", "base", "frac"])
# "n" is a number, "w" a word that may be its unit, "?" something unread, and "." ends a clause.
_TERM = r"[(-]*+nw{0,5}+(?:\)w{0,3}+)*+"
_SIDE = re.compile(rf"{_TERM}(?:(?:[-+*/]|(?=\()){_TERM})*+")
# "~" is a word such as "is", which means "=" only between a bare sum and a bare number.
_SPOKEN_EQUALS = re.compile(r"(?<=n[+*]n)~(?=nw?\.)")
_OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_CONVERSIONS = (7, 12, 16, 24, 60, 100, 1000)


class Side(NamedTuple):
    """One side of an equals sign. `symbols` has an "n" for each of `numbers`; an `open` side has more, left unread."""

    symbols: str
    numbers: tuple[Number, ...]
    open: bool

    @property
    def working(self) -> tuple[str, tuple[float, ...]]:
        """Equal for two sides that are the same sum, whatever their units."""
        return self.symbols.replace("w", ""), tuple(number.value for number in self.numbers)

    def values(self) -> list[float]:
        """What it comes to, reading a percent both as a share and at face value. Empty if it has no value."""
        readings = ([n.value / scale if n.kind == "percent" else n.value for n in self.numbers] for scale in (100, 1))
        try:
            values = [_Evaluation(self.symbols, reading).whole() for reading in readings]
        except (ZeroDivisionError, ValueError):
            return []
        return [value for value in values if math.isfinite(value)]


class Equation(NamedTuple):
    """Two sides that the text says are equal."""

    left: Side
    right: Side

    def is_wrong(self) -> bool:
        """True only if no fair reading makes it hold: rounding, a change of unit, or a sum that runs on."""
        if self.left.open or self.right.open or len(self.left.numbers) == len(self.right.numbers) == 1:
            return False
        if len(self.left.numbers) == 1 and ("w" in self.left.symbols or self.left.numbers[0].spelled):
            return False  # a label, as in "cost of 2 tickets = 5 + 7" or "half = 48 / 2"
        computed, stated = self.left.values(), self.right.values()
        if not computed or not stated:
            return False
        first = self.right.numbers[0]
        if len(self.left.numbers) == 1:
            computed, stated = stated, computed
        elif self.right.symbols.startswith("n"):
            stated += [first.value, *(first.parts[:1] if first.kind != "fraction" else ())]
        if first.kind == "percent" or ("w" in self.left.symbols and "w" in self.right.symbols):
            computed += [value * unit**power for value in computed for unit in _CONVERSIONS for power in (1, -1)]
        return not any(_rounds_to(value, claim) for value in computed for claim in stated)


def find_equations(text: str, numbers: Sequence[Number]) -> list[Equation]:
    """The equations in `text` that have a number on each side of the sign. `numbers` are those found in `text`."""
    symbols, operands = _tokenize(text, numbers)
    ending: dict[int, Side] = {}
    equations = []
    for match in _SIDE.finditer(symbols):
        start, end = _balanced(symbols, *match.span())
        touches = re.search(r"[-+*/?)]w{0,5}\Z", symbols[max(0, start - 6) : start]) or symbols[end] in "-+*/?(n"
        inside = tuple(operands[at] for at in range(start, end) if at in operands)
        side = ending[end] = Side(symbols[start:end], inside, bool(touches) or end - start > _MAX_TOKENS)
        if (left := ending.get(start - 1)) and symbols[start - 1] == "=":
            equations.append(Equation(left, side))
    return equations


def _rounds_to(value: float, claim: float) -> bool:
    if claim.is_integer() and not value.is_integer():
        return abs(value - claim) < 1
    decimals = len(f"{claim:.10f}".rstrip("0").partition(".")[2])
    return math.isclose(value, claim, rel_tol=1e-9, abs_tol=0.999 * 10.0**-decimals if decimals else 1e-9)


def _balanced(symbols: str, start: int, end: int) -> tuple[int, int]:
    """Leaves out the bracket of an aside that the whole equation stands in."""
    surplus = symbols.count("(", start, end) - symbols.count(")", start, end)
    if surplus > 0 and symbols[start] == "(":
        return start + 1, end
    return (start, symbols.rindex(")", start, end)) if surplus < 0 and symbols[start - 1] == "=" else (start, end)


def _tokenize(text: str, numbers: Sequence[Number]) -> tuple[str, dict[int, Number]]:
    symbols: list[str] = []
    operands = {}
    position = 0
    for number in numbers:
        if number.kind == "ordinal":
            continue
        after = text[number.end : number.end + 1]
        symbols += _between(text[position : number.start], follows_number=position > 0, precedes_number=True)
        if symbols[-1:] == ["n"] and text[position : number.start].strip() == "":
            symbols.append("?")
        operands[len(symbols)] = number
        symbols.append("n")
        if number.kind in ("percent", "fraction") and re.match(r" of \$?\d", text[number.end : number.end + 6]):
            symbols.append("*")
            position = number.end + len(" of")
        else:
            position = number.end
            if after == ":" and text[position + 1 : position + 2].isdigit():
                symbols.append("?")
                position += 1
    symbols += _between(text[position:], follows_number=position > 0, precedes_number=False)
    return _SPOKEN_EQUALS.sub("=", "".join(symbols) + ".").replace("~", "."), operands


def _between(gap: str, follows_number: bool, precedes_number: bool) -> list[str]:
    """The symbols for the text between two numbers."""
    tokens = [token for token in _TOKEN.findall(gap.lower()) if _SYMBOLS.get(token) != ""]
    if tokens in (["is"], ["makes"], ["gives"]):
        return ["~"]
    symbols = []
    for at, token in enumerate(tokens):
        rest = tokens[at + 1 : at + 2]
        before_operand = rest == ["("] or (not rest and precedes_number)
        if token in ("x", "times") and before_operand and (follows_number or at):
            symbols.append("*")
        elif token == "/" and rest and rest[0].isalpha() and len(rest[0]) > 1:
            symbols.append("w")
        elif token in _SYMBOLS:
            symbols.append(_SYMBOLS[token])
        elif token in _UNREAD or token in "^%√!|{}²³" or token == "**" or (len(token) == 1 and _is_variable(token)):
            symbols.append("?")
        else:
            symbols.append("w" if token[0].isalpha() and not _CLAUSE_WORD.fullmatch(token) else ".")
    return symbols


def _is_variable(letter: str) -> bool:
    return letter.isalpha() and letter not in "agi"


class _Evaluation:
    """Recursive descent over a side's symbols. Raises ValueError if they are not an expression."""

    def __init__(self, symbols: str, values: list[float]) -> None:
        if len(symbols) > _MAX_TOKENS:
            raise ValueError("too long")
        self._symbols = list(reversed(re.sub(r"(?<=[n)])\(", "*(", symbols.replace("w", "")) + "."))
        self._values = values[::-1]

    def whole(self) -> float:
        value = self._chain("+-")
        self._expect(".")
        return value

    def _chain(self, signs: str) -> float:
        value = self._operand(signs)
        while self._symbols[-1] in signs:
            value = _OPERATIONS[self._symbols.pop()](value, self._operand(signs))
        return value

    def _operand(self, signs: str) -> float:
        return self._chain("*/") if signs == "+-" else self._factor()

    def _factor(self) -> float:
        symbol = self._symbols.pop()
        if symbol == "n":
            return self._values.pop()
        if symbol == "-":
            return -self._factor()
        if symbol != "(":
            raise ValueError(symbol)
        value = self._chain("+-")
        self._expect(")")
        return value

    def _expect(self, symbol: str) -> None:
        if self._symbols.pop() != symbol:
            raise ValueError(symbol)
