"""The numbers in a piece of English prose, with their spans. Linear in the length of the text."""

import math
import re
import unicodedata
from typing import Literal, NamedTuple

Kind = Literal["plain", "money", "percent", "fraction", "multiple", "ordinal"]


class Number(NamedTuple):
    """A number written at `text[start:end]`.

    A percent keeps its face value (25% is 25), a fraction is its quotient, and "twice" is the multiple 2. `parts` are
    the numbers that it was composed of, such as (3, 4) for 3/4. `spelled` says that it was written in words.
    """

    value: float
    start: int
    end: int
    kind: Kind = "plain"
    spelled: bool = False
    parts: tuple[float, ...] = ()


_ONES = "zero one two three four five six seven eight nine"
_TEENS = "ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_RANKS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
_CARDINALS = {word: value for value, word in enumerate(f"{_ONES} {_TEENS}".split())}
_CARDINALS |= {word: 10 * tens for tens, word in enumerate(_TENS.split(), 2)}
_ORDINALS = {word: rank for rank, word in enumerate(_RANKS.split(), 1)}
_DENOMINATORS = {word: rank for word, rank in _ORDINALS.items() if rank > 2} | {"half": 2, "halve": 2, "quarter": 4}
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_SHORT_SCALES = {"k": 10**3, "m": 10**6, "b": 10**9, "bn": 10**9}  # "m" and "b" only in money: 2m is a length
_MULTIPLES = {"twice": 2, "thrice": 3}
for _stem, _factor in (("doubl", 2), ("tripl", 3), ("quadrupl", 4)):
    _MULTIPLES |= {_stem + ending: _factor for ending in ("e", "es", "ed", "ing")}

_CARDINAL = "(?:{})\\b".format("|".join(_CARDINALS))
_SCALE = "(?:{})\\b".format("|".join(_SCALES))
_DENOMINATOR = "(?:{})s?\\b".format("|".join(_DENOMINATORS))
_BELOW_100 = rf"(?:(?:{_TENS.replace(' ', '|')})[ -](?:{_ONES.replace(' ', '|')})\b|{_CARDINAL})"
_VULGAR = "[¼-¾⅐-⅞]"

_NUMBER = re.compile(
    rf"""
    (?<!\w)(?<!\d[.])(?:
        (?P<sign>(?<![)%-])(?<![\d)%][ ])[-−])?(?P<currency>[$€£¥₹][ ]?)?(?P<inner_sign>(?<=[$€£¥₹])-)?
        (?:
            (?<!/)(?:(?P<whole>\d{{1,3}})[ ])?(?P<top>\d{{1,2}})/(?P<bottom>\d{{1,3}})(?![\d/]|[.,]\d)(?:(?:rd|th)s?\b)?
          | (?:(?P<units>\d{{1,3}})[ ]?)?(?P<vulgar>{_VULGAR})
          | (?P<digits>(?:\d{{1,3}}(?:,\d{{3}})++(?!\d)|\d++)(?:\.\d++)?|(?<![.])\.\d++)(?P<exponent>e[-+]?\d{{1,3}}\b)?
            (?:(?P<rank>st|nd|rd|th)\b|(?P<short>k|bn|(?(currency)[mb]|(?!)))\b|[ ](?P<scale>{_SCALE}))?
        )
      | (?P<half_dozen>half[ -](?:a[ ])?dozen\b)
      | (?P<numerator>an?|{_CARDINAL})[ -](?P<denominator>{_DENOMINATOR})
      | (?P<words>(?:{_BELOW_100}|(?:a[ ])?{_SCALE})(?:[ -]{_SCALE}){{0,2}}
            (?:(?:(?<=hundred)|(?<=thousand)|(?<=illion))
               (?:[ ]and)?[ ]{_BELOW_100}(?:[ ]{_SCALE}){{0,2}}){{0,6}})
        (?P<and_half>[ ]and[ ]a[ ]half\b(?:[ ](?P<half_scale>{_SCALE}))?)?
      | (?P<word>(?:half|{"|".join([*_MULTIPLES, *_ORDINALS])})\b)
    )
    (?P<percent>[ ]?%|[ ]per[ ]?cent\b)?
    """,
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_OPERATOR_X = re.compile(r"(?<=\d)[xX](?=[\d$.])")


def find_numbers(text: str) -> list[Number]:
    """Every number in `text`, in order. Digits inside a name, such as HAT123, are not numbers.

    `a/b` is one fraction when it is proper and small (3/4), and otherwise two numbers (60/3).
    """
    found: list[Number] = []
    for match in _NUMBER.finditer(_OPERATOR_X.sub("*", text)):
        for number in _read(match):
            if math.isfinite(number.value):
                found.append(number._replace(kind="percent") if match["percent"] else number)
    return found


def _read(match: re.Match[str]) -> list[Number]:
    start, end = match.span()
    sign = -1 if match["sign"] or match["inner_sign"] else 1
    if match["digits"]:
        return [_in_digits(match, sign)]
    if match["top"]:
        return _with_slash(match, sign)
    if match["vulgar"]:
        value = int(match["units"] or 0) + unicodedata.numeric(match["vulgar"])
        return [Number(sign * value, start, end, "fraction")]
    return [_in_words(match)]


def _in_digits(match: re.Match[str], sign: int) -> Number:
    face = sign * float(match["digits"].replace(",", "") + (match["exponent"] or ""))
    scale = _SHORT_SCALES[match["short"].lower()] if match["short"] else _SCALES.get((match["scale"] or "").lower(), 1)
    kind: Kind = "ordinal" if match["rank"] else "money" if match["currency"] else "plain"
    return Number(face * scale, *match.span(), kind, parts=(face, scale) if scale > 1 else ())


def _with_slash(match: re.Match[str], sign: int) -> list[Number]:
    top, bottom, whole = int(match["top"]), int(match["bottom"]), int(match["whole"] or 0)
    if 0 < top < bottom and not match["currency"]:
        parts = (whole, top, bottom) if whole else (top, bottom)
        return [Number(sign * (whole + top / bottom), *match.span(), "fraction", parts=parts)]
    first, *rest = [name for name in ("whole", "top", "bottom") if match[name]]
    head = Number(
        sign * float(match[first]), match.start(), match.end(first), "money" if match["currency"] else "plain"
    )
    return [head, *(Number(float(match[name]), *match.span(name)) for name in rest)]


def _in_words(match: re.Match[str]) -> Number:
    start, end = match.span()
    if match["half_dozen"]:
        return Number(6.0, start, end, spelled=True, parts=(0.5, 12))
    if match["numerator"]:
        top = _CARDINALS.get(match["numerator"].lower(), 1)
        bottom = _DENOMINATORS[match["denominator"].lower().removesuffix("s")]
        return Number(top / bottom, start, end, "fraction", True, (top, bottom))
    if match["words"]:
        words = [word for word in re.findall("[a-z]+", match["words"].lower()) if word not in ("a", "and")]
        parts = tuple(float((_CARDINALS | _SCALES)[word]) for word in words) if len(words) > 1 else ()
        half, scale = 0.5 if match["and_half"] else 0, _SCALES.get((match["half_scale"] or "").lower(), 1)
        return Number((_add_up(words) + half) * scale, start, end, spelled=True, parts=parts)
    word = match["word"].lower()
    if word == "half":
        return Number(0.5, start, end, "fraction", True, (1, 2))
    if word in _MULTIPLES:
        return Number(float(_MULTIPLES[word]), start, end, "multiple", True)
    return Number(float(_ORDINALS[word]), start, end, "ordinal", True)


def _add_up(words: list[str]) -> float:
    """A scale below a thousand multiplies the group in hand; a larger one also closes it."""
    total = group = 0
    for word in words:
        if word in _CARDINALS:
            group += _CARDINALS[word]
        elif _SCALES[word] < 1000:
            group = (group or 1) * _SCALES[word]
        else:
            total, group = total + (group or 1) * _SCALES[word], 0
    return float(total + group)
