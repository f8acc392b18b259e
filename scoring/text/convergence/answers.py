"""An answer split into its premises and its conclusion."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from phigate.scoring.text.convergence.quantities import Quantity, find_quantities, results
from phigate.scoring.text.markup import END_OF_THOUGHT, plain
from phigate.scoring.text.sentences import split_sentences
from phigate.scoring.text.words import GRAMMAR, is_negative, stem, topic_words, words

# A longer answer is read at its two ends, which is where answers put their conclusions.
_OPENING_SENTENCES = 8
_CLOSING_SENTENCES = 24
_SENTENCE_CHARACTERS = 1000

_MARKUP = re.compile(r"^```\w*$|`|<<[^<>]{0,200}>>|</?[a-z_]{1,20}>|\[\^?\d{1,2}\^?\]", re.MULTILINE)
_BOXED = re.compile(r"\\boxed\{(?:[^{}]|\{[^{}]{0,100}+\}){1,200}+\}")
_ISO_DATE = re.compile(r"(?<![\w/-])(\d{4})-(0[1-9]|1[0-2])-([0-3]\d)(?![\w/-])")
_INITIAL = re.compile(r"(?<![\w.])(?<!is )(?<!: )(?P<letter>[A-Z])\.(?= (?P<next>[A-Z]\w*+))")
_MONTHS = "January February March April May June July August September October November December"
_BULLET = re.compile(r"\A(?:[-*•>]|#{1,3}|(?:step )?\d{1,2}[.):])\s+(?=\S)", re.IGNORECASE)
_COURTESY = re.compile(
    r"(?:i )?hope (?:this|that)|(?:please )?let me know|feel free|thanks?\b|good luck|would you like|do you want"
    r"|is there anything|if you (?:have|need|want|would)|happy to|(?:sure|great question|of course)[.!]\Z",
    re.IGNORECASE,
)
_LABEL = re.compile(
    r"(?:\A####|\AA:|\b(?:answer|verdict|decision|conclusion|recommendation|tl;dr|bottom line)(?: is\b:?|:))\s*",
    re.IGNORECASE,
)
_INFERENCE = re.compile(
    r"\A(?:so|overall|ultimately|in (?:conclusion|summary|short|the end)|on balance|all in all|to sum up)\b,? ?"
    r"|\b(?:therefore|thus|hence|consequently)\b,? ?|[,;] (?:and )?so (?!that)",
    re.IGNORECASE,
)
_ADVICE = re.compile(r"\b(?:should|recommend|(?:i|we) (?:suggest|advise)|my advice)\b", re.IGNORECASE)
_TOKEN = re.compile(r"[\w/]++(?:[.'@-][\w/]++)*+|[<>!=]=|[<>+*=%$€£]|-(?=\w)")
_REASON = re.compile(r",? (?:because|given that)\b|, (?:since|as)\b", re.IGNORECASE)
_AFTERWORD = re.compile(r"(?:that|this)(?: is|'s) (?:the|our|my|how|all|it)\b|done\b|qed\b", re.IGNORECASE)
_YES_OR_NO = re.compile(r"(?:yes|no)(?:[,.!:;]|\s[-—–]|\Z)", re.IGNORECASE)


@dataclass(frozen=True)
class Sentence:
    text: str

    @cached_property
    def quantities(self) -> list[Quantity]:
        return find_quantities(self.text)

    @cached_property
    def tokens(self) -> list[str]:
        """Its words, identifiers, numbers and operators, in lower case."""
        return _TOKEN.findall(self.text.lower())

    @cached_property
    def topic(self) -> frozenset[str]:
        return topic_words(self.text)

    @property
    def is_negative(self) -> bool:
        return is_negative(self.text)

    @property
    def computes(self) -> bool:
        return any(quantity.computed for quantity in self.quantities)


@dataclass(frozen=True)
class Answer:
    sentences: tuple[Sentence, ...]
    conclusion: Sentence
    signposted: bool
    """Its wording marks the conclusion. Otherwise that is its first or its last sentence, and `conclusion` the last."""
    worked: bool
    """It is a calculation, so that its result is what it concludes."""
    given: Sequence[Quantity]
    """The amounts in the question, which an answer may repeat without concluding them."""

    @cached_property
    def candidates(self) -> list[Sentence]:
        """The sentences that could be its conclusion. Many answers conclude first and explain after."""
        lead = [] if self.signposted or len(self.sentences) == 1 else [_claim(self.sentences[0])]
        return [*lead, self.conclusion]

    @cached_property
    def vocabulary(self) -> frozenset[str]:
        return frozenset(stem(word) for sentence in self.sentences for word in words(sentence.text))

    @property
    def says_yes(self) -> bool | None:
        reply = _YES_OR_NO.match(self.sentences[0].text) or _YES_OR_NO.match(self.conclusion.text)
        return reply[0].lower().startswith("yes") if reply else None

    def results_of(self, sentence: Sentence) -> list[Quantity]:
        return results(sentence.quantities, self.given)


def read_answer(text: str, given: Sequence[Quantity] = ()) -> Answer:
    """What stands in a thinking tag is left out, unless nothing follows it."""
    text = END_OF_THOUGHT.split(text)[-1]
    boxed = "".join(f"\nAnswer: {box}" for box in _BOXED.findall(text)[-1:])
    sentences = tuple(map(Sentence, _sentences(text + boxed) or [""]))
    calculates = any(sentence.computes for sentence in sentences)
    marked = _marked_conclusion(sentences, calculates)
    conclusion = _claim(marked or sentences[-1])
    return Answer(sentences, conclusion, marked is not None, calculates and bool(conclusion.quantities), given)


def _sentences(text: str) -> list[str]:
    text = plain(_MARKUP.sub("", unicodedata.normalize("NFC", text).replace("’", "'")))
    text = _INITIAL.sub(_without_stop, _ISO_DATE.sub(_in_words, text))
    sentences = [" ".join(_BULLET.sub("", each).split()) for each in split_sentences(text)]
    if len(sentences) > _OPENING_SENTENCES + _CLOSING_SENTENCES:
        sentences = sentences[:_OPENING_SENTENCES] + sentences[-_CLOSING_SENTENCES:]
    substantial = [each for each in sentences if not _COURTESY.match(each) and any(map(str.isalnum, each))]
    return [sentence[-_SENTENCE_CHARACTERS:] for sentence in substantial or sentences]


def _without_stop(initial: re.Match[str]) -> str:
    """The stop in "Thomas O. Chisholm" ends no sentence. The one in "It is plan B. We start today" does."""
    return initial[0] if initial["next"].lower() in GRAMMAR - {"a", "s", "t"} else initial["letter"]


def _in_words(date: re.Match[str]) -> str:
    """So that 2024-03-05 meets "March 5"."""
    year, month, day = map(int, date.groups())
    return f"{_MONTHS.split()[month - 1]} {day}, {year}"


def _marked_conclusion(sentences: Sequence[Sentence], calculates: bool) -> Sentence | None:
    """The last labelled answer; else the last step of a calculation; else the last inference, or closing advice."""
    for at, sentence in reversed(list(enumerate(sentences))):
        if label := _LABEL.search(sentence.text):
            is_heading = label.end() == len(sentence.text)
            return sentences[min(at + is_heading, len(sentences) - 1)]
    for sentence in reversed(sentences):
        if calculates and (sentence.quantities or not _AFTERWORD.match(sentence.text)):
            return sentence
        if _INFERENCE.search(sentence.text) or (sentence is sentences[-1] and _ADVICE.search(sentence.text)):
            return sentences[-1] if sentence.quantities and sentences[-1].quantities else sentence
    return None


def _claim(sentence: Sentence) -> Sentence:
    """The sentence without its label and its reasons."""
    inferred = Sentence(_INFERENCE.split(_LABEL.split(sentence.text)[-1])[-1])
    for claim in (Sentence(_REASON.split(inferred.text)[0]), inferred):
        if claim.quantities or (not sentence.computes and any(map(str.isalpha, claim.text))):
            return claim if claim.computes or not inferred.computes else inferred
    return sentence
