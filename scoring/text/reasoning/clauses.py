"""The clauses of a sentence, each with the part that it plays: a fact, a plan, or a limit on what may be done."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from phigate.scoring.text.numbers import find_numbers
from phigate.scoring.text.reasoning.stance import HEDGE, INTENT, ORDER
from phigate.scoring.text.reasoning.statements import Statement
from phigate.scoring.text.words import GRAMMAR, phrases, stem, topic_words, words

_BREAK = re.compile(r"(?i); |,? (?:so(?! that)|but|because|since|although|whereas|therefore)\b,?|, (?=which |I\b|we\b)")
_LEAD_IN = re.compile(
    r"(?i)^(?:since|because|as|so|therefore|thus|hence|(?:given|now) that|and|but|however|yet|then),? "
)
_CONSEQUENCE = phrases(r"so(?! that), since, because, therefore")
_IMAGINED = phrases(r"if, whether, unless, when, either, would, should, suppose, assum\w+, expect\w*, wants?, thought")
_VERB = phrases(r"(?:is|are|was|were|has|have|had|does|do|did|can|will)(?:n't|not)?, \w{3,}ed")
_NO_SUBJECT = phrases(r"i, we, it, they, he, she, there, (?:no|every|any)(?:thing|body|one), (?:this|that) is")
_NAME = re.compile(
    r"(?<= )[A-Z][\w-]*+(?<! I)|^[A-Z](?= is\b| has\b)|^[B-HJ-Z]\b"
    r"|\b[A-Za-z]++-?\d[\w-]*+|\b\d++[A-Z]{2}\w*+|\b\d{7,}+|\b(?:first|second|third|last|old|new)\b"
)

_FORBIDS = phrases(r"""
    (?:must|should|may|shall)(?: not|n't| never), (?:cannot|can't) be, (?:nobody|no one) (?:may|can|should),
    (?:not|n't|never) (?:allowed|permitted|supposed|to), forbid\w*, prohibit\w*, ^(?:do not|don't|never)
""")
_WHILE = phrases("while, if, when, during, as long as")
_UNLESS = phrases("unless, until, without, before")
_ONLY_IF = (
    re.compile(r"(?i)(?P<act>.*\bonly\b.*?) (?:if|when|after|once|with) (?P<condition>.+)"),
    re.compile(r"(?i)(?P<condition>.+?) (?:is (?:required|needed)|must .+?) (?:before|for) (?P<act>.+)"),
    re.compile(r"(?i)(?P<act>.+?) (?:requires?|needs?(?! to)) (?P<condition>.+)"),
    re.compile(r"(?i)only (?P<condition>.+?) (?:can|may) (?P<act>.+)"),
)
_MAX_CLAUSES = 4
_LONGEST_SENTENCE = 400
_LONGEST_SUBJECT = 5


@dataclass(frozen=True)
class Assertion:
    """A `ban` says what must not be done, and a `requirement` what may be done only if its `condition` is met.

    A ban holds while its condition does or, if it is `lifted_by_condition`, until its condition does.
    """

    statement: Statement
    text: str
    role: Literal["fact", "plan", "ban", "requirement"]
    condition: str = ""
    lifted_by_condition: bool = False

    @cached_property
    def topic(self) -> frozenset[str]:
        return topic_words(self.text)

    @cached_property
    def values(self) -> list[float]:
        return [number.value for number in find_numbers(self.text) if number.value in self.statement.values]

    @cached_property
    def act(self) -> str:
        """The verb that a ban forbids, or that a plan intends."""
        modal = (_FORBIDS if self.role == "ban" else INTENT).search(self.text)
        following = words(self.text[modal.end() :]) if modal else []
        return next((stem(word) for word in following if topic_words(word)), "")

    @cached_property
    def names(self) -> frozenset[str]:
        """What in its sentence tells one thing from another of its kind, such as "web-2", "Hilton" or "second"."""
        return frozenset(_NAME.findall(self.statement.text))

    @cached_property
    def is_a_ground(self) -> bool:
        """Whether its sentence draws a consequence from it, as in "the build is green, so I will merge"."""
        return bool(_CONSEQUENCE.search(self.statement.text))

    @cached_property
    def subject(self) -> list[str]:
        """The words before its verb. Empty for a pronoun, or a subject such as "there" or "nothing"."""
        if _NO_SUBJECT.match(self.text):
            return []
        verb = _VERB.search(self.text)
        spoken = words(self.text[: verb.start()]) if verb else []
        spoken = spoken if 0 < len(spoken) <= _LONGEST_SUBJECT else words(self.text)[:2]
        return [stem(word) for word in spoken if word not in GRAMMAR]


def read_clauses(statement: Statement) -> Iterator[Assertion]:
    """Questions, guesses, headings, orders and sums assert nothing that the entailment model could judge."""
    if statement.text.endswith(("?", ":")) or statement.equations or len(statement.text) > _LONGEST_SENTENCE:
        return
    is_imagined = bool(_IMAGINED.search(statement.own_words) or HEDGE.search(statement.own_words))
    for part in _BREAK.split(statement.text)[:_MAX_CLAUSES]:
        text = _LEAD_IN.sub("", part.strip()).rstrip(".!")
        if len(words(text)) < 2 or not topic_words(text):
            continue
        if limit := _limit(statement, text):
            yield limit
        elif not is_imagined and not ORDER.match(text):
            yield Assertion(statement, text, "plan" if INTENT.search(text) else "fact")


def _limit(statement: Statement, text: str) -> Assertion | None:
    if _WHILE.match(text):
        return None
    if ban := _FORBIDS.search(text):
        joint = _WHILE.search(text, ban.end()) or _UNLESS.search(text, ban.end())
        if not joint:
            return Assertion(statement, text, "ban")
        return Assertion(
            statement, text[: joint.start()].strip(), "ban", text[joint.end() :].strip(), joint.re is _UNLESS
        )
    for form in () if INTENT.search(text) else _ONLY_IF:
        if (found := form.match(text)) and not _NO_SUBJECT.fullmatch(found["act"]):
            return Assertion(statement, found["act"], "requirement", found["condition"], lifted_by_condition=True)
    return None
