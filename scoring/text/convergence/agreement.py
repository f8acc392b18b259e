"""How far two answers agree: in what they conclude, and in what they take as fact."""

from typing import NamedTuple

from phigate.models.convergence import Conflict
from phigate.scoring.text.convergence.answers import Answer
from phigate.scoring.text.convergence.choices import choose_differently
from phigate.scoring.text.convergence.polarity import denies, opposed_senses, opposed_verdicts, verdict
from phigate.scoring.text.convergence.quantities import results, same_amounts
from phigate.scoring.text.convergence.roles import roles_swapped
from phigate.scoring.text.convergence.statements import Statement
from phigate.scoring.text.embedder import Embeds

# Conclusions that do not conflict agree as far as they are alike: not at all below the first, fully above the second.
_UNRELATED, _ALIKE = 0.25, 0.45
_SHARED_MEANING_BONUS = 0.3
_SHARED_VERDICT_BONUS = 0.15
# The share of their words that two sentences must have in common to be about the same fact.
_SAME_FACT = 0.6
# What is left of an agreement when premises contradict each other outright, and when they only differ in a detail.
_CONTRADICTED, _DIFFERING = 0.15, 0.85


class Agreement(NamedTuple):
    conclusions: float
    premises: float = 1.0
    conflict: Conflict | None = None


def compare(one: Answer, other: Answer, embedder: Embeds) -> Agreement:
    if not one.conclusion.text or not other.conclusion.text:
        return Agreement(0)
    if one.statements == other.statements:
        return Agreement(1)
    if {one.says_yes, other.says_yes} == {True, False}:
        return Agreement(0, conflict="polarity")
    ours, theirs = _conclusions(one, other, embedder)
    amounts = [
        answer.results if statement is answer.conclusion else results(statement.quantities, ())
        for answer, statement in ((one, ours), (other, theirs))
    ]
    if all(amounts) and not same_amounts(*amounts):
        return Agreement(0, conflict="number")
    calculated = all(amounts) and (one.worked or other.worked)
    same_reply = one.says_yes is not None and one.says_yes == other.says_yes
    if calculated or same_reply:
        conflict = _contradiction(ours, theirs) if _overlap(ours, theirs) > 0.75 else None
    else:
        conflict = _conflict(ours, theirs, embedder)
    if conflict:
        return Agreement(0, conflict=conflict)
    premises = _premise_consistency(one, other, embedder)
    conflict = "premise" if premises == _CONTRADICTED else None
    if calculated or same_reply:
        return Agreement(1, premises, conflict)
    if one.worked or other.worked:
        return Agreement(0, conflict="number")
    return Agreement(_likeness(ours, theirs, all(amounts), embedder), premises, conflict)


def _conclusions(one: Answer, other: Answer, embedder: Embeds) -> tuple[Statement, Statement]:
    """An answer that marks no conclusion may have led with it, unless it opens as the other does."""
    if one.statements[0].stems == other.statements[0].stems and len(one.statements) > 1 < len(other.statements):
        return one.conclusion, other.conclusion
    ours, theirs = (
        [answer.conclusion] if answer.signposted else [answer.conclusion, answer.statements[0]]
        for answer in (one, other)
    )
    pairs = [(a, b) for a in ours for b in theirs]
    return pairs[0] if len(pairs) == 1 else max(pairs, key=lambda pair: _cosine(*pair, embedder))


def _contradiction(one: Statement, other: Statement) -> Conflict | None:
    opposed = opposed_senses(one, other) or opposed_senses(other, one)
    converse = bool(opposed) and any(sense.kind == "converse" for sense in opposed)
    if roles_swapped(one, other) or roles_swapped(other, one):
        # "A is faster than B" is what "B is slower than A" says.
        return None if converse else "roles"
    if opposed or opposed_verdicts(one, other) or denies(one, other) or denies(other, one):
        return "polarity"
    return None


def _conflict(one: Statement, other: Statement, embedder: Embeds) -> Conflict | None:
    return _contradiction(one, other) or ("choice" if choose_differently(one, other, embedder) else None)


def _likeness(one: Statement, other: Statement, same_amount: bool, embedder: Embeds) -> float:
    covered = max(_covered(one, other), _covered(other, one))
    if covered == 1 or (same_amount and min(len(one.terms), len(other.terms)) <= 1):
        return 1
    likeness = _cosine(one, other, embedder) + _SHARED_MEANING_BONUS * (covered + same_amount)
    likeness += _SHARED_VERDICT_BONUS * (verdict(one) * verdict(other) > 0)
    return min(1, max(0, (likeness - _UNRELATED) / (_ALIKE - _UNRELATED)))


def _covered(one: Statement, other: Statement) -> float:
    """The share of `one`'s terms that `other` has too, in some wording."""
    asserted = {sense for term in other.terms for sense in term.asserts}
    missing = [term for term in one.unmatched(other) if term.asserts.isdisjoint(asserted)]
    return 1 - len(missing) / len(one.terms) if one.terms else 0


def _cosine(one: Statement, other: Statement, embedder: Embeds) -> float:
    first, second = embedder.embed([one.text, other.text])
    return float(first @ second)


def _overlap(one: Statement, other: Statement) -> float:
    return len(one.stems & other.stems) / max(len(one.stems), len(other.stems), 1)


def _premise_consistency(one: Answer, other: Answer, embedder: Embeds) -> float:
    """Looks at each sentence that the other answer has only a near copy of."""
    ours, theirs = _own_statements(one, other), _own_statements(other, one)
    consistency = 1.0
    for a, b in ((a, b) for a in ours for b in theirs if _overlap(a, b) >= _SAME_FACT or _one_word_apart(a, b)):
        if not one.worked and not other.worked and _contradiction(a, b):
            return _CONTRADICTED
        amounts = results(a.quantities, ()), results(b.quantities, ())
        if (all(amounts) and not same_amounts(*amounts)) or (not one.worked and choose_differently(a, b, embedder)):
            # Where nothing marks the conclusions, this may be one.
            consistency = min(consistency, _DIFFERING if one.signposted or other.signposted else _CONTRADICTED)
    return consistency


def _one_word_apart(one: Statement, other: Statement) -> bool:
    return len(one.stems) == len(other.stems) == 2 and len(one.stems & other.stems) == 1


def _own_statements(one: Answer, other: Answer) -> list[Statement]:
    if len(one.statements) == len(other.statements) == 1:
        return []
    shared = {statement.text for statement in other.statements}
    return [statement for statement in one.statements if statement.text not in shared]
