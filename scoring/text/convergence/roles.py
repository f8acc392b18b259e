"""Whether two statements give the same parties opposite parts."""

from collections import Counter
from itertools import combinations, pairwise
from typing import NamedTuple

from phigate.scoring.text.convergence.statements import Statement, Term


class _Pair(NamedTuple):
    """A term of one statement, its counterpart in the other, and the counterpart's position."""

    ours: Term
    theirs: Term
    position: int


def roles_swapped(one: Statement, other: Statement) -> bool:
    """Two parties trade prepositions ("from A to B"), or trade sides of a verb without a change of voice."""
    pairs = _align(one, other)
    in_order = all(first.position < second.position for first, second in pairwise(pairs))
    if in_order and one.passive == other.passive and all(pair.ours.role == pair.theirs.role for pair in pairs):
        return False
    if _converse_reverses(pairs) or (one.passive == other.passive and _transposed(pairs, one, other)):
        return True
    if one.passive != other.passive:
        return _agent_differs(pairs, one)
    for (left, first), (right, second) in combinations(enumerate(pairs), 2):
        if (first.ours.role, second.ours.role) != (second.theirs.role, first.theirs.role):
            continue
        if first.ours.role != second.ours.role:
            if _prepositions_traded(first, second, pairs[left + 1 : right]):
                return True
        elif any(_pivots(first, middle, second) for middle in pairs[left + 1 : right]):
            return True
    return _source_became_target(pairs)


def _align(one: Statement, other: Statement) -> list[_Pair]:
    """A word that is repeated, like "account" in "from the savings account to the joint account", names no party."""
    repeated = {
        stem for side in (one, other) for stem, count in Counter(term.stem for term in side.terms).items() if count > 1
    }
    free = {position: term for position, term in enumerate(other.terms) if term.stem not in repeated}
    pairs = []
    for term in one.terms:
        same = [at for at, mate in free.items() if mate.stem == term.stem]
        akin = [at for at, mate in free.items() if mate.stem not in one.stems and _related(term, mate)]
        if term.stem not in repeated and (same or akin):
            position = (same or akin)[0]
            pairs.append(_Pair(term, free.pop(position), position))
    return pairs


def _related(term: Term, mate: Term) -> bool:
    return term.means(mate) or any(sense.reversed() in mate.senses for sense in term.senses if sense.kind == "converse")


def _transposed(pairs: list[_Pair], one: Statement, other: Statement) -> bool:
    """Two terms that are not neighbours have changed places, each into the other's role, and nothing else has moved."""
    in_order = sorted(pair.position for pair in pairs)
    moved = [index for index, pair in enumerate(pairs) if pair.position != in_order[index]]
    if len(moved) != 2 or len(pairs) < 3 or len(one.terms) != len(other.terms):
        return False
    first, second = (pairs[index] for index in moved)
    return first.position - second.position > 1 and (first.ours.role, second.ours.role) == (
        second.theirs.role,
        first.theirs.role,
    )


def _converse_reverses(pairs: list[_Pair]) -> bool:
    """As "Sam lent Priya the car" does "Priya borrowed it from Sam": the subject ends up behind the opposite verb."""
    return any(
        any(subject.position > verb.position for subject in pairs[:index])
        and any(rest.position < verb.position for rest in pairs[index + 1 :])
        for index, verb in enumerate(pairs)
        if not verb.ours.means(verb.theirs)
    )


def _prepositions_traded(first: _Pair, second: _Pair, between: list[_Pair]) -> bool:
    """Two real prepositions always count. With only one, the parties must also have changed places."""
    if first.ours.role and second.ours.role:
        return {first.ours.role, second.ours.role} != {"of", "in"}
    if "before" in (first.ours.role, second.ours.role):
        return True
    governed = first.ours.role or second.ours.role
    pivoted = any(second.position < middle.position < first.position for middle in between)
    return second.position < first.position and governed != "in" and (pivoted or governed not in ("of", "for"))


def _pivots(first: _Pair, middle: _Pair, second: _Pair) -> bool:
    one_clause = first.ours.clause == second.ours.clause and first.theirs.clause == second.theirs.clause
    crossed = second.position < middle.position < first.position
    return crossed and middle.ours.role == middle.theirs.role and (one_clause or bool(middle.ours.senses))


def _agent_differs(pairs: list[_Pair], one: Statement) -> bool:
    """In the passive the agent follows "by". In the active it must then come before what it acts on."""
    passive = [pair.ours if one.passive else pair.theirs for pair in pairs]
    active_order = [pair.position if one.passive else index for index, pair in enumerate(pairs)]
    agents = [at for term, at in zip(passive, active_order, strict=True) if term.role == "by"]
    others = [at for term, at in zip(passive, active_order, strict=True) if not term.role]
    no_agent = any(pair.ours.role == pair.theirs.role == "by" for pair in pairs)
    return bool(agents) and len(others) >= 2 and min(agents) > max(others) and not no_agent


def _source_became_target(pairs: list[_Pair]) -> bool:
    return any({pair.ours.role, pair.theirs.role} == {"from", "to"} for pair in pairs)
