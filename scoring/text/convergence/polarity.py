"""Whether one statement affirms what another denies."""

from collections import defaultdict

from phigate.scoring.text.convergence.lexicon import Sense
from phigate.scoring.text.convergence.statements import Statement, Term

_PREFIXES = ("un", "in", "im", "il", "ir", "dis", "non", "de", "mis", "anti", "a")
_SHORTEST_ROOT = 4


def _asserted(statement: Statement) -> set[Sense]:
    """In a clause with an adverse verdict, other verdicts are what it is about: "approving this is risky"."""
    adverse = {term.clause for term in statement.terms if _is_adverse(term)}
    return {
        sense
        for term in statement.terms
        if not term.describes
        for sense in term.asserts
        if not (sense.kind == "verdict" and sense.side == 0 and term.clause in adverse)
    }


def _is_adverse(term: Term) -> bool:
    return not term.describes and any(sense.kind == "verdict" and sense.side for sense in term.asserts)


def verdict(statement: Statement) -> int:
    """1 if it is in favour, -1 if it is against, and 0 if it does not say or says both."""
    sides = {sense.side for sense in _asserted(statement) if sense.kind == "verdict"}
    return (0 in sides) - (1 in sides)


def opposed_senses(one: Statement, other: Statement) -> list[Sense]:
    """What `one` asserts and `other` asserts only the opposite of."""
    ours, theirs = _asserted(one), _asserted(other)
    return [
        sense for sense in ours - theirs if sense.reversed() in theirs and sense.reversed() not in ours
    ] or _opposed_about_one_thing(one, other)


def _opposed_about_one_thing(one: Statement, other: Statement) -> list[Sense]:
    """Opposites before the same word, as in "raise the limit to cut errors" and "cut the limit to cut errors"."""
    ours, theirs = _senses_by_next_word(one), _senses_by_next_word(other)
    return [
        sense
        for word, senses in ours.items()
        for sense in senses - theirs[word]
        if sense.reversed() in theirs[word] - senses
    ]


def _senses_by_next_word(statement: Statement) -> defaultdict[str, set[Sense]]:
    senses: defaultdict[str, set[Sense]] = defaultdict(set)
    for term, following in zip(statement.terms, statement.terms[1:], strict=False):
        if term.clause == following.clause:
            senses[following.stem] |= term.asserts
    return senses


def opposed_verdicts(one: Statement, other: Statement) -> bool:
    """For and against in unrelated words, such as "it is safe" and "reject it"."""
    shared = any(sense.kind == "verdict" for sense in _asserted(one) & _asserted(other))
    return not shared and verdict(one) * verdict(other) < 0


def denies(one: Statement, other: Statement) -> bool:
    """Whether `one` negates, by a word or a prefix, something that `other` leaves standing."""
    theirs = _asserted(other)
    for term in one.terms:
        if any(_is_prefixed(term, plain) for plain in other.terms if plain.stem not in one.stems):
            return True
        if not _is_negative(term) or not term.asserts.isdisjoint(theirs):
            continue
        if not term.negated:
            if _rules_out_action(term, one, other):
                return True
            continue
        counterparts = [mate for mate in other.terms if mate.means(term)]
        if counterparts and all(_stands(mate, other) for mate in counterparts) and not _also_stands(term, one):
            return True
        if not counterparts and _is_plain_denial(term, one) and not any(map(_is_negative, other.terms)):
            return True
    return False


def _is_negative(term: Term) -> bool:
    return term.negated or _is_adverse(term)


def _stands(term: Term, statement: Statement) -> bool:
    return not any(_is_negative(mate) for mate in statement.terms if mate.clause == term.clause)


def _also_stands(term: Term, statement: Statement) -> bool:
    return any(mate.stem == term.stem and _stands(mate, statement) for mate in statement.terms)


def _is_plain_denial(term: Term, statement: Statement) -> bool:
    """The statement is this denial and nothing more, and it is not the denial of something bad."""
    return verdict(statement) <= 0 and all(mate.clause == term.clause for mate in statement.terms)


def _rules_out_action(adverse: Term, one: Statement, other: Statement) -> bool:
    """As "avoid merging" does to "merge it": every term of the other is in the clause that speaks against it."""
    clause = [term for term in one.terms if term.clause == adverse.clause]
    if any(map(_is_negative, other.terms)):
        return False
    shared = sum(any(term.means(mate) for mate in clause) for term in other.terms)
    return shared > 0 and shared >= len(other.terms) - (len(other.terms) > 3)


def _is_prefixed(term: Term, plain: Term) -> bool:
    if term.negated != plain.negated or len(plain.text) < _SHORTEST_ROOT or term.means(plain):
        return False
    root = plain.text.removesuffix("ful")
    return term.text == f"{root}less" or any(term.text == prefix + plain.text for prefix in _PREFIXES)
