"""Whether one statement affirms what another denies."""

from collections import defaultdict
from itertools import pairwise

from phigate.scoring.text.convergence.lexicon import Sense
from phigate.scoring.text.convergence.statements import Statement, Term

_NEGATIVE_PREFIXES = ("un", "in", "im", "dis", "non", "de")


def _asserted(statement: Statement) -> set[Sense]:
    """In a clause with an adverse verdict, other verdicts are what it is about: "approving this is risky"."""
    adverse = {term.clause for term in statement.terms if _is_adverse(term)}
    return {
        sense
        for term in _without_judged_act(statement)
        if not term.describes
        for sense in term.asserts
        if not (sense.kind == "verdict" and sense.side == 0 and term.clause in adverse)
    }


def _without_judged_act(statement: Statement) -> tuple[Term, ...]:
    """Its terms, less an opening gerund that it speaks against: "pushing is not allowed" asserts no pushing."""
    terms = statement.terms
    is_judged = any(_is_adverse(term) and term.clause == terms[0].clause for term in terms[1:])
    return terms[1:] if is_judged and terms[0].text.endswith("ing") else terms


def _is_adverse(term: Term) -> bool:
    return not term.describes and any(sense.kind == "verdict" and sense.side for sense in term.asserts)


def verdict(statement: Statement) -> int:
    """1 if it is in favour, -1 if it is against, and 0 if it does not say or says both."""
    sides = {sense.side for sense in _asserted(statement) if sense.kind == "verdict"}
    return (0 in sides) - (1 in sides)


def opposed_senses(one: Statement, other: Statement) -> list[Sense]:
    """What `one` asserts and `other` asserts only the opposite of."""
    ours, theirs = _asserted(one), _asserted(other)
    return [sense for sense in ours - theirs if sense.reversed() in theirs and sense.reversed() not in ours]


def opposes(one: Statement, other: Statement) -> bool:
    """Whether the two take opposite sides, in any of the ways that English has."""
    directed = (
        opposed_senses(a, b) or _opposed_about_one_thing(a, b) or _denies(a, b) for a, b in ((one, other), (other, one))
    )
    return any(directed) or _opposed_verdicts(one, other)


def _opposed_about_one_thing(one: Statement, other: Statement) -> bool:
    """Opposites before the same word, as in "raise the limit to cut errors" and "cut the limit to cut errors"."""
    ours, theirs = _senses_by_next_word(one), _senses_by_next_word(other)
    return any(
        sense.reversed() in theirs[word] - senses for word, senses in ours.items() for sense in senses - theirs[word]
    )


def _senses_by_next_word(statement: Statement) -> defaultdict[str, set[Sense]]:
    senses: defaultdict[str, set[Sense]] = defaultdict(set)
    for term, following in pairwise(_without_judged_act(statement)):
        if term.clause == following.clause:
            senses[following.stem] |= term.asserts
    return senses


def _opposed_verdicts(one: Statement, other: Statement) -> bool:
    """For and against in unrelated words, such as "it is safe" and "reject it"."""
    shared = any(sense.kind == "verdict" for sense in _asserted(one) & _asserted(other))
    return not shared and verdict(one) * verdict(other) < 0


def _denies(one: Statement, other: Statement) -> bool:
    """Whether `one` negates something that `other` leaves standing."""
    theirs = _asserted(other)
    return any(
        _negates(term, one, other) if term.negated else _rules_out_action(term, one, other)
        for term in one.terms
        if _is_negative(term) and term.asserts.isdisjoint(theirs)
    )


def _negates(term: Term, one: Statement, other: Statement) -> bool:
    counterparts = [mate for mate in other.terms if mate.means(term)]
    if not counterparts:
        return _is_plain_denial(term, one, other)
    return all(_stands(mate, other) for mate in counterparts) and not _also_stands(term, one)


def _is_negative(term: Term) -> bool:
    return term.negated or _is_adverse(term)


def _may_deny(term: Term) -> bool:
    return _is_negative(term) or term.text.startswith(_NEGATIVE_PREFIXES) or any(sense.side for sense in term.asserts)


def _stands(term: Term, statement: Statement) -> bool:
    return not any(_is_negative(mate) for mate in statement.terms if mate.clause == term.clause)


def _also_stands(term: Term, statement: Statement) -> bool:
    return any(mate.stem == term.stem and _stands(mate, statement) for mate in statement.terms)


def _is_plain_denial(term: Term, one: Statement, other: Statement) -> bool:
    """`one` is a single denial, though not of something bad, and `other` affirms something of the same subject."""
    if verdict(one) > 0 or any(mate.clause != term.clause for mate in one.terms) or any(map(_may_deny, other.terms)):
        return False
    return verdict(other) > 0 or one.unmatched(other) == [term]


def _rules_out_action(adverse: Term, one: Statement, other: Statement) -> bool:
    """As "avoid merging" does to "merge it": every term of the other is in the clause that speaks against it."""
    clause = [term for term in one.terms if term.clause == adverse.clause]
    if any(_is_negative(term) or term.means(adverse) for term in other.terms):
        return False
    shared = sum(any(term.means(mate) for mate in clause) for term in other.terms)
    return shared > 0 and shared >= len(other.terms) - (len(other.terms) > 3)
