"""How far two answers agree: in what they conclude, and in what they take as fact."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

from phigate.models.convergence import Conflict
from phigate.scoring.text.convergence.answers import Answer
from phigate.scoring.text.convergence.choices import choose_differently, closeness, name_others, part_ways, spells_out
from phigate.scoring.text.convergence.polarity import opposed_senses, opposes, verdict
from phigate.scoring.text.convergence.quantities import results, same_amounts
from phigate.scoring.text.convergence.roles import roles_swapped
from phigate.scoring.text.convergence.statements import Statement
from phigate.scoring.text.models import Embeds

# Conclusions that do not conflict agree as far as they are alike: not at all below the first, fully above the second.
_UNRELATED, _ALIKE = 0.25, 0.45
_SHARED_MEANING_BONUS = 0.3
_SHARED_VERDICT_BONUS = 0.15
# The share of their words that two sentences must have in common to be about the same fact.
_SAME_FACT = 0.6
_MAX_FACTS = 8
# What is left of an agreement when premises contradict each other outright, and when they only differ in a detail.
_CONTRADICTED, _DIFFERING = 0.15, 0.85


class Comparison(NamedTuple):
    conclusions: float
    premises: float = 1.0
    conflict: Conflict | None = None
    doubtful: bool = False
    """The conflict was read between sentences that are worded differently, and so may be only one of wording."""


def compare(one: Answer, other: Answer, embedder: Embeds) -> Comparison:
    if not one.conclusion.text or not other.conclusion.text:
        return Comparison(0)
    if one.statements == other.statements:
        return Comparison(1)
    ours, theirs = _conclusions(one, other, embedder)
    likeness, conflict = _compare_conclusions(one, other, ours, theirs, embedder)
    if conflict:
        reworded = not _near_copies(ours, theirs) and _overlap(ours, theirs) < _SAME_FACT
        return Comparison(0, conflict=conflict, doubtful=reworded and conflict != "number")
    premises = _premise_consistency(one, other, embedder)
    return Comparison(likeness, premises, "premise" if premises == _CONTRADICTED else None)


def _compare_conclusions(
    one: Answer, other: Answer, ours: Statement, theirs: Statement, embedder: Embeds
) -> tuple[float, Conflict | None]:
    if {one.says_yes, other.says_yes} == {True, False}:
        return 0, "polarity"
    amounts = one.results_of(ours), other.results_of(theirs)
    calculated = one.worked or other.worked
    if (all(amounts) and not same_amounts(*amounts)) or (calculated and not all(amounts)):
        return 0, "number"
    ours, theirs = ours.with_prefixes_read(theirs), theirs.with_prefixes_read(ours)
    same_reply = one.says_yes is not None and one.says_yes == other.says_yes
    if (calculated or same_reply) and not _near_copies(ours, theirs):
        # The result, or the yes or no, is the conclusion. The words around it matter only if they are the same words.
        return 1, None
    if conflict := _contradiction(ours, theirs):
        return 0, conflict
    if calculated:
        return 1, "choice" if name_others(ours, theirs) else None
    if choose_differently(ours, theirs, embedder) or (_fork(one, other) and part_ways(ours, theirs, embedder)):
        return 0, "choice"
    return 1 if same_reply else _likeness(ours, theirs, all(amounts), embedder), None


def _fork(one: Answer, other: Answer) -> bool:
    """Whether they share two premises word for word."""
    return len({each.text for each in one.statements} & {each.text for each in other.statements}) >= 2


def _conclusions(one: Answer, other: Answer, embedder: Embeds) -> tuple[Statement, Statement]:
    """The likest of the sentences that could be conclusions. An opening that both share is only their premise."""
    if one.statements[0].stems == other.statements[0].stems and len(one.statements) > 1 < len(other.statements):
        return one.conclusion, other.conclusion
    pairs = [(a, b) for a in (one.conclusion, one.lead) for b in (other.conclusion, other.lead) if a and b]
    return pairs[0] if len(pairs) == 1 else max(pairs, key=lambda pair: _cosine(pair[0], pair[1], embedder))


def _contradiction(one: Statement, other: Statement) -> Conflict | None:
    one, other = one.with_prefixes_read(other), other.with_prefixes_read(one)
    if roles_swapped(one, other) or roles_swapped(other, one):
        # "A is faster than B" is what "B is slower than A" says.
        return None if any(sense.kind == "converse" for sense in opposed_senses(one, other)) else "roles"
    return "polarity" if opposes(one, other) else None


def _likeness(one: Statement, other: Statement, same_amount: bool, embedder: Embeds) -> float:
    covered = max(_covered(one, other), _covered(other, one))
    if (
        covered == 1
        or spells_out(one, other)
        or spells_out(other, one)
        or (same_amount and min(len(one.terms), len(other.terms)) <= 1)
    ):
        return 1
    if not same_amount and _share_only_a_subject(one, other, embedder):
        return 0
    likeness = _cosine(one, other, embedder) + _SHARED_MEANING_BONUS * (covered + same_amount)
    likeness += _SHARED_VERDICT_BONUS * (verdict(one) * verdict(other) > 0)
    return min(1, max(0, (likeness - _UNRELATED) / (_ALIKE - _UNRELATED)))


def _share_only_a_subject(one: Statement, other: Statement, embedder: Embeds) -> bool:
    """As "the server needs more memory" and "the server came last year" do."""
    ours, theirs = one.unsaid_by(other), other.unsaid_by(one)
    said = len(one.terms) - len(ours)
    if said != 1 or min(len(ours), len(theirs)) < 2 or one.terms[0].stem != other.terms[0].stem:
        return False
    return one.terms[0].part == "noun" and closeness(ours, theirs, embedder) < _UNRELATED


def _covered(one: Statement, other: Statement) -> float:
    """The share of `one`'s terms that `other` has too, in some wording."""
    return 1 - len(one.unsaid_by(other)) / len(one.terms) if one.terms else 0


def _cosine(one: Statement, other: Statement, embedder: Embeds) -> float:
    first, second = embedder.embed([one.text, other.text])
    return float(first @ second)


def _near_copies(one: Statement, other: Statement) -> bool:
    return len(one.stems - other.stems) <= 1 and len(other.stems - one.stems) <= 1


def _overlap(one: Statement, other: Statement) -> float:
    return len(one.stems & other.stems) / max(len(one.stems), len(other.stems), 1)


def _premise_consistency(one: Answer, other: Answer, embedder: Embeds) -> float:
    consistency = 1.0
    for a, b in islice(_same_facts(one, other), _MAX_FACTS):
        if not (a.quantities and (one.worked or other.worked)) and _contradiction(a, b):
            return _CONTRADICTED
        amounts = results(a.quantities, ()), results(b.quantities, ())
        if (all(amounts) and not same_amounts(*amounts)) or (not one.worked and choose_differently(a, b, embedder)):
            # Where nothing marks the conclusions, this may be one.
            consistency = min(consistency, _DIFFERING if one.signposted or other.signposted else _CONTRADICTED)
    return consistency


def _same_facts(one: Answer, other: Answer) -> Iterator[tuple[Statement, Statement]]:
    """From the end: each sentence that the other answer has only a near copy of, with that copy."""
    theirs = _own_statements(other, one)
    for a in reversed(_own_statements(one, other) if theirs else []):
        b = max(theirs, key=partial(_overlap, a))
        if _overlap(a, b) >= _SAME_FACT or _one_word_apart(a, b):
            yield a, b


def _one_word_apart(one: Statement, other: Statement) -> bool:
    return len(one.stems) == len(other.stems) == 2 and len(one.stems & other.stems) == 1


def _own_statements(one: Answer, other: Answer) -> list[Statement]:
    if len(one.statements) == len(other.statements) == 1:
        return []
    shared = {statement.text for statement in other.statements}
    return [statement for statement in one.statements if statement.text not in shared]
