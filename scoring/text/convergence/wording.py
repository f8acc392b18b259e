"""Differences between two sentences that code sees more surely than the entailment model does."""

import re

from phigate.models.convergence import Conflict
from phigate.scoring.text.convergence.answers import Answer, Sentence
from phigate.scoring.text.words import is_negative, stem

_NAME = re.compile(r"(?<=[^.:] )[(\"“']?([A-Z][^\W\d]*)")
_IDENTIFIER = re.compile(r"[^\W\d].*[\d_/@]|.*[_/@.][^\W\d]{2}|\d+\.\d+\.\d|[<>!]")
# Parties on the two sides of these may change places, and the meaning stays.
_SYMMETRIC = frozenset(["and", "or", "is", "are", "was", "were", "the", "a", "x", "*", "+"])
_LONGEST_PARTY = 4


def exact_conflict(one: Sentence, other: Sentence) -> Conflict | None:
    """The same words behind a denial, with two parties exchanged, or with another identifier, such as "db-2"."""
    shorter, longer = sorted((one.tokens, other.tokens), key=len)
    added = longer[: len(longer) - len(shorter)]
    if (
        len(shorter) > 1
        and 1 < len(added) <= _LONGEST_PARTY
        and added + shorter == longer
        and is_negative(" ".join(added))
    ):
        return "polarity"
    changed = [at for at, (a, b) in enumerate(zip(one.tokens, other.tokens, strict=False)) if a != b]
    if len(one.tokens) != len(other.tokens) or not changed:
        return None
    if all(_IDENTIFIER.match(sentence.tokens[at]) for sentence in (one, other) for at in changed):
        return "choice"
    ours, theirs = (sentence.tokens[changed[0] : changed[-1] + 1] for sentence in (one, other))
    for first in range(1, _LONGEST_PARTY + 1):
        for second in range(1, _LONGEST_PARTY + 1):
            between = ours[first:-second]
            if not _SYMMETRIC.issuperset(between) and theirs == ours[-second:] + between + ours[:first]:
                return "polarity" if between == ["not"] else "roles"
    return None


def kind_of_conflict(one: Sentence, other: Sentence) -> Conflict:
    """What two sentences differ in, given that they conflict."""
    ours, theirs = one.topic - other.topic, other.topic - one.topic
    if one.is_negative != other.is_negative or any(a.endswith(b) or b.endswith(a) for a in ours for b in theirs):
        return "polarity"
    if (ours and theirs) or not one.topic:
        return "choice"
    first, second = ([root for root in map(stem, s.tokens) if root in s.topic or root == "by"] for s in (one, other))
    return "roles" if first != second and not ours and not theirs else "polarity"


def are_near_copies(one: Sentence, other: Sentence) -> bool:
    shared = len(one.topic & other.topic)
    return max(len(one.topic), len(other.topic)) - shared <= min(shared, 1 + shared // 3)


def is_substitution(one: Sentence, other: Sentence) -> bool:
    """Whether they are the same words but for one."""
    return len(one.tokens) == len(other.tokens) and sum(map(str.__ne__, one.tokens, other.tokens)) == 1


def quotes(sentence: Sentence, phrase: Sentence) -> bool:
    """Whether `phrase` is a bare answer, such as a name, that `sentence` holds word for word and does not deny."""
    is_bare = 0 < len(phrase.tokens) <= _LONGEST_PARTY and sentence.is_negative == phrase.is_negative
    return is_bare and f" {' '.join(phrase.tokens)} " in f" {' '.join(sentence.tokens)} "


def own_names(sentence: Sentence, other: Answer) -> set[str]:
    """The names in `sentence` that are nowhere in `other`."""
    return {stem(name.lower()) for name in _NAME.findall(sentence.text)} - other.vocabulary


def with_amounts_of(model: Sentence, sentence: Sentence) -> Sentence:
    """`sentence` with each amount written as `model` writes it. The entailment model cannot convert 2 kg to grams."""
    text = sentence.text
    for quantity in reversed(sentence.quantities):
        if twin := next((other for other in model.quantities if other.equals(quantity)), None):
            text = text[: quantity.start] + model.text[twin.start : twin.end] + text[quantity.end :]
    return Sentence(text)
