"""Splits English prose into sentences. Linear in the length of the text."""

import re

_BOUNDARY = re.compile(r"""(?<![.!?])[.!?]++["'”’)\]*]*+(?=\s)|[。！？]""")
_ABBREVIATION = re.compile(
    r"(?<![\w.])(?:(?i:mrs?|ms|dr|prof|sr|jr|st|mt|vs|cf|approx|fig|eq|e\.g|i\.e)|(?:[A-Z]\.){1,3}[A-Z])\Z"
)
_SOMETIMES_FINAL = re.compile(r"(?<![\w.])(?:etc|[ap]\.m|inc|ltd|oz|lbs?|ft|min|hrs?)\Z", re.IGNORECASE)
_LIST_MARKER = re.compile(r"(?:step )?\d{1,3}", re.IGNORECASE)
_LOOK = 12


def split_sentences(text: str) -> list[str]:
    """The sentences of `text`, stripped and in order. A line break always ends one.

    The stop in a decimal, a title ("Dr."), an abbreviation ("e.g.") or a list marker ("2.") does not.
    """
    sentences = []
    for line in map(str.strip, text.splitlines()):
        start = 0
        for stop in _BOUNDARY.finditer(line):
            if _ends_sentence(line, stop):
                sentences.append(line[start : stop.end()].strip())
                start = stop.end()
        sentences.append(line[start:].strip())
    return [sentence for sentence in sentences if sentence]


def _ends_sentence(line: str, stop: re.Match[str]) -> bool:
    at, near = stop.start(), max(0, stop.start() - _LOOK)
    before_capital = line[stop.end() : stop.end() + _LOOK].lstrip()[:1].isupper()
    if line[at - 1 : at] == " ":  # a mark that stands alone is mostly an operator, as in "a ? b"
        return before_capital
    if stop[0] != ".":
        return True
    if _ABBREVIATION.search(line, near, at) or _LIST_MARKER.fullmatch(line, 0, at):
        return False
    return before_capital or not _SOMETIMES_FINAL.search(line, near, at)
