"""The amounts that a sentence states, in comparable units, and whether two sentences state the same ones."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from phigate.scoring.text.numbers import Number, find_numbers

_SCALES: dict[str, dict[str, float]] = {
    "time": {
        "ms millisecond": 0.001,
        "s sec second": 1,
        "min minute": 60,
        "h hr hour": 3600,
        "day": 86400,
        "week": 604800,
    },
    "calendar": {"month": 1, "year yr": 12, "decade": 120},
    "length": {
        "mm millimeter millimetre": 0.001,
        "cm centimeter centimetre": 0.01,
        "m meter metre": 1,
        "km kilometer kilometre": 1000,
        "inch inche": 0.0254,
        "ft foot feet": 0.3048,
        "yard": 0.9144,
        "mile": 1609.344,
    },
    "mass": {
        "mcg microgram": 1e-6,
        "mg milligram": 0.001,
        "g gram": 1,
        "kg kilo kilogram": 1000,
        "oz ounce": 28.349523125,
        "lb pound": 453.59237,
        "tonne": 1e6,
    },
    "volume": {"ml milliliter millilitre": 0.001, "l liter litre": 1, "gallon": 3.785411784},
    "data": {"byte": 1, "kb kilobyte": 1e3, "mb megabyte": 1e6, "gb gigabyte": 1e9, "tb terabyte": 1e12},
    "$": {"$ dollar usd buck": 1, "cent": 0.01},
    "€": {"€ euro eur": 1},
    "£": {"£ gbp": 1},
    "¥": {"¥ yen jpy": 1},
    "₹": {"₹ rupee inr": 1},
    "celsius": {"°c celsiu": 1},
    "fahrenheit": {"°f fahrenheit": 1},
}
_UNITS = {
    name: (dimension, factor)
    for dimension, scale in _SCALES.items()
    for names, factor in scale.items()
    for name in names.split()
}
_NEXT_WORD = re.compile(r"[ -]?(?:degrees? (?=[CcFf])|(?<=half )an? )?(°?[A-Za-z]+|[$€£¥₹])")
_CLOCK = re.compile(
    r"\b(?:(?P<hour>\d\d?)(?::(?P<minute>\d\d))? ?(?P<half>[ap])\.?m\b"
    r"|(?P<hours>\d\d?):(?P<minutes>[0-5]\d)\b|(?P<noon>noon|midday)\b|midnight\b)",
    re.IGNORECASE,
)
# Versions, addresses, ISO dates and suffixes such as that of api-7 are names, not amounts.
CODE = re.compile(r"\b\d{1,9}(?:\.\d{1,9}){2,}\b|\b\d{4}-\d\d-\d\d\b|(?<=[A-Za-z]{2})-\d{1,9}\b")
_ONE_AND = re.compile(r"\ban? ([a-z]{1,12})(?= and a (?:half|quarter)\b)", re.IGNORECASE)
_HALVE = re.compile(r"\bhalv(?:e|ed|ing)\b", re.IGNORECASE)
_PRONOUN_BEFORE = re.compile(r"\b(?:the|this|that|no|which|each|any|new|old|a \w+|the \w+) \Z", re.IGNORECASE)
_DENIED = re.compile(r"\b(?:not|instead of|rather than) \Z", re.IGNORECASE)
_RESULT_CUE = re.compile(
    r"(?:\b(?:is|are|was|were|be|gives?|equals?|makes?|leaves|leaving|yields?|gets?|totals?|total of|comes to)|:)"
    r"(?: (?:about|around|exactly|only|just|approximately|us|you))? \Z",
    re.IGNORECASE,
)
_CHANGE = re.compile(r"(?<!comes )(?<!up )(?<!amounts )(?<!equal )\b(from|to|by) \Z", re.IGNORECASE)
_EQUALS = re.compile(r"[=≈]\s{0,3}\Z")
_OPERATOR_AFTER = re.compile(r"\s?[+*×÷=^]|\s?[-/x–]\s?[\d$(.]")
_OPERATOR_BEFORE = re.compile(r"(?:[+*×÷^]|[\d)%]\s?[-/x–])\s?\(?\Z")
_LOOK = 32
_MAX_RESULTS = 12


class Quantity(NamedTuple):
    """An amount as written at `[start:end]`. Times `factor`, it is in the base unit of its `dimension`."""

    value: float
    start: int
    end: int
    dimension: str = ""
    factor: float = 1
    counts: str = ""
    """The word after it, such as "replica"."""
    change: str = ""
    """Its part in a change: "from", "to" or "by"."""
    computed: bool = False
    """It is the right side of an equation."""
    announced: bool = False
    """It follows a word such as "gives" or "is"."""
    operand: bool = False

    def equals(self, other: "Quantity") -> bool:
        if self.dimension and other.dimension:
            return self.dimension == other.dimension and _close(self.value * self.factor, other.value * other.factor)
        if "clock" in (self.dimension, other.dimension):
            return _close(self.value % 12, other.value % 12)
        if "percent" in (self.dimension, other.dimension) and _close(
            self.value * self.factor, other.value * other.factor
        ):
            return True
        return _close(self.value, other.value)


def _close(one: float, other: float) -> bool:
    """Equal, or equal once the longer is rounded to the two or more decimals of the shorter."""
    if math.isclose(one, other, rel_tol=1e-12):
        return True
    return abs(one - other) < 0.01 and any(
        short != round(short, places - 1) and round(long, places) == short
        for short, long in ((one, other), (other, one))
        for places in (2, 3, 4)
    )


def find_quantities(sentence: str) -> list[Quantity]:
    """In order. A number that the sentence denies ("12, not 15") is left out."""
    clocks = [_time_of_day(match) for match in _CLOCK.finditer(sentence)]
    masked = CODE.sub(_blank, _CLOCK.sub(_blank, sentence))
    amounts = [_quantity(number, masked) for number in find_numbers(masked) if _is_amount(number, masked)]
    amounts = _joined(sorted(amounts + _single_units(masked), key=lambda quantity: quantity.start), masked)
    halves = [Quantity(0.5, *match.span()) for match in _HALVE.finditer(sentence)]
    return sorted(clocks + amounts + halves, key=lambda quantity: quantity.start)


def _single_units(sentence: str) -> list[Quantity]:
    """The "an hour" of "an hour and a half". With nothing added it is mostly a rate, as in "$5 an hour"."""
    units = ((match, _UNITS.get(match[1].lower())) for match in _ONE_AND.finditer(sentence))
    return [Quantity(1, *match.span(), *unit) for match, unit in units if unit]


def _joined(amounts: Sequence[Quantity], sentence: str) -> list[Quantity]:
    """Reads "2 hours 15 minutes" and "2 hours and a half" each as one amount."""
    joined: list[Quantity] = []
    for part in amounts:
        if joined and (rest := _remainder(joined[-1], part, sentence)):
            joined[-1] = joined[-1]._replace(value=joined[-1].value + rest, end=part.end)
        else:
            joined.append(part)
    return joined


def _remainder(whole: Quantity, part: Quantity, sentence: str) -> float:
    """The fraction of `whole`'s unit that `part` adds to it, or 0 if `part` is an amount of its own."""
    gap = sentence[whole.end : part.start]
    if whole.dimension in ("", "percent") or whole.value < 0 or gap not in (" ", " and ") or part.operand:
        return 0
    is_bare_fraction = not part.dimension and sentence.startswith("a ", part.start)
    is_smaller_unit = part.dimension == whole.dimension and part.factor < whole.factor
    rest = part.value if is_bare_fraction else part.value * part.factor / whole.factor if is_smaller_unit else 0
    return rest if 0 < rest < 1 else 0


def _blank(match: re.Match[str]) -> str:
    return "_" * len(match[0])


def _time_of_day(match: re.Match[str]) -> Quantity:
    minutes = int(match["minute"] or match["minutes"] or 0)
    if match["half"]:
        hour = int(match["hour"]) % 12 + (12 if match["half"] in "pP" else 0)
    else:
        hour = int(match["hours"] or (12 if match["noon"] else 0))
    return Quantity(hour + minutes / 60, *match.span(), "clock")


def _is_amount(number: Number, sentence: str) -> bool:
    before = sentence[max(0, number.start - _LOOK) : number.start]
    if number.spelled and number.value == 1 and number.kind == "plain":
        return not _PRONOUN_BEFORE.search(before) and not sentence.startswith(" of", number.end)
    if number.spelled and number.kind == "ordinal" and number.value <= 2:
        return False
    denial = _DENIED.search(before)
    return not denial or (denial[0].lower() == "not " and not before[: denial.start()].rstrip().endswith(","))


def _quantity(number: Number, sentence: str) -> Quantity:
    before = sentence[max(0, number.start - _LOOK) : number.start]
    following = _NEXT_WORD.match(sentence, number.end)
    word = following[1].lower() if following else ""
    symbol = sentence[number.start : number.end].lstrip("-−")[0]
    singular = word if word in _UNITS else word.removesuffix("s")
    unit = ("percent", 0.01) if number.kind == "percent" else _UNITS.get(symbol if number.kind == "money" else singular)
    leads_on = bool(_OPERATOR_AFTER.match(sentence, number.end))
    return Quantity(
        number.value,
        number.start,
        following.end() if following and unit and singular in _UNITS else number.end,
        dimension=unit[0] if unit else "",
        factor=unit[1] if unit else 1,
        counts="" if unit else singular,
        change=change[1].lower() if (change := _CHANGE.search(before)) else "",
        computed=bool(_EQUALS.search(before)) and not leads_on,
        announced=bool(_RESULT_CUE.search(before)),
        operand=leads_on or bool(_OPERATOR_BEFORE.search(before)),
    )


def results(quantities: Sequence[Quantity], given: Sequence[Quantity]) -> list[Quantity]:
    """Those that a sentence arrives at, rather than works from."""
    computed = [quantity for quantity in quantities if quantity.computed]
    if computed:
        return computed[-1:]
    stated = [quantity for quantity in quantities if not quantity.operand][-_MAX_RESULTS:] or list(quantities[-1:])
    return [quantity for quantity in stated if not any(quantity.equals(known) for known in given)] or stated


def same_amounts(ours: Sequence[Quantity], theirs: Sequence[Quantity]) -> bool:
    """One side may mention more, but not other amounts of the same thing, nor announce another result."""
    ours_only = [one for one in ours if not any(one.equals(other) for other in theirs)]
    theirs_only = [one for one in theirs if not any(one.equals(other) for other in ours)]
    if _recounted(ours, theirs) or _changes_differ(ours, theirs):
        return False
    if not ours_only or not theirs_only:
        return not _announces_another(ours, ours_only) and not _announces_another(theirs, theirs_only)
    return all(side[-1].announced and side[-1] not in only for side, only in ((ours, ours_only), (theirs, theirs_only)))


def are_asides(ours: Sequence[Quantity], theirs: Sequence[Quantity]) -> bool:
    """Whether no amount on one side rivals one on the other, as "three wise men" does not rival "chapter 2"."""
    return not any(_are_rivals(one, other) for one in ours for other in theirs if not one.equals(other))


def _are_rivals(one: Quantity, other: Quantity) -> bool:
    years = [not each.dimension and 1000 <= each.value < 2100 and each.value.is_integer() for each in (one, other)]
    if any(years) or (one.dimension and other.dimension):
        return years[0] == years[1]
    return one.announced or other.announced or one.counts == other.counts or len(one.counts + other.counts) < 4


def _announces_another(side: Sequence[Quantity], unmatched: Sequence[Quantity]) -> bool:
    return len(side) > 1 and side[-1].announced and side[-1] in unmatched


def _changes_differ(ours: Sequence[Quantity], theirs: Sequence[Quantity]) -> bool:
    """Whether an amount has another part in the change: "by 10" against "to 10"."""
    for one in ours:
        parts = {other.change for other in theirs if one.equals(other)}
        if one.change and parts and parts.isdisjoint(("", one.change)):
            return True
    return False


def _recounted(ours: Sequence[Quantity], theirs: Sequence[Quantity]) -> bool:
    """Whether each side counts one same thing once, and differently: "5 pens, 3 pads" against "3 pens, 5 pads"."""
    for thing in {quantity.counts for quantity in ours if len(quantity.counts) > 3}:
        one, other = ([quantity for quantity in side if quantity.counts == thing] for side in (ours, theirs))
        if len(one) == len(other) == 1 and not one[0].equals(other[0]):
            return True
    return False
