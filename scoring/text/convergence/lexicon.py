"""Word senses from lexicon.txt, which describes its own format."""

import functools
import re
from collections import defaultdict
from importlib.resources import files
from typing import NamedTuple

import snowballstemmer

_INFLECTIONS = {"ies": ["y"], "ied": ["y"], "s": [""], "es": [""], "ed": ["e", ""], "ing": ["e", ""], "ly": [""]}


class Sense(NamedTuple):
    """One meaning of a word: the `side`-th of the alternatives in entry number `entry`."""

    kind: str
    entry: int
    side: int

    @property
    def two_sided(self) -> bool:
        return self.kind in ("verdict", "opposite", "converse")

    def reversed(self) -> "Sense":
        return self._replace(side=1 - self.side)


@functools.lru_cache(16384)
def stem(word: str) -> str:
    # A stemmer keeps its work in its own fields, so threads cannot share one.
    stemmed: str = snowballstemmer.stemmer("english").stemWord(word)
    return stemmed


@functools.cache
def senses_by_phrase() -> dict[tuple[str, ...], frozenset[Sense]]:
    """Keyed by the words of a phrase, as they are listed."""
    text = files(__package__).joinpath("lexicon.txt").read_text("utf-8")
    senses = defaultdict(set)
    for entry, (kind, body) in enumerate(re.findall(r"^(\w+):(.*(?:\n .*)*)", text, re.MULTILINE)):
        for side, phrases in enumerate(body.split("|")):
            for phrase in phrases.split():
                senses[tuple(phrase.split("_"))].add(Sense(kind, entry, side))
    return {phrase: frozenset(found) for phrase, found in senses.items()}


@functools.cache
def _listed_words() -> frozenset[str]:
    return frozenset(word for phrase in senses_by_phrase() for word in phrase)


def listed_form(word: str) -> str:
    """The lexicon's form of an inflected word. A stem would be too coarse: "option" is not "optional"."""
    forms = [word]
    for ending, replacements in _INFLECTIONS.items():
        if word.endswith(ending) and len(word) > len(ending) + 1:
            root = word.removesuffix(ending)
            forms += [root + replacement for replacement in replacements]
            forms += [root[:-1]] if root[-1] == root[-2] else []
    return next((form for form in forms if form in _listed_words()), word)
