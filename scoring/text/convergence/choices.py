"""Whether two statements pick different things."""

from collections import defaultdict
from collections.abc import Sequence

from phigate.scoring.text.convergence.statements import Statement, Term
from phigate.scoring.text.models import Embeds

# Words of one kind ("cat", "dog") are about as close as loose synonyms are, so only near twins pass unlisted.
_TWIN_WORDS, _TWIN_PHRASES, _TWIN_VERBS = 0.75, 0.6, 0.48


def choose_differently(one: Statement, other: Statement, embedder: Embeds) -> bool:
    if spells_out(one, other) or spells_out(other, one):
        return False
    return name_others(one, other) or _pick_other_sides(one, other) or _substitute(one, other, embedder)


def _picked(one: Statement, other: Statement) -> list[Term]:
    return [term for term in one.unsaid_by(other) if not term.negated]


def name_others(one: Statement, other: Statement) -> bool:
    """Each names something that the other does not. A sentence's first word may be a name that looks like none."""
    ours, theirs = (
        [term for term in _picked(a, b) if term.name or _may_be_name(term, a)] for a, b in ((one, other), (other, one))
    )
    return any((a.name or b.name) and not _abbreviates(a, b) for a in ours for b in theirs)


def _may_be_name(term: Term, statement: Statement) -> bool:
    if not statement.text.lower().startswith(term.text):
        return False
    starts_longer_name = any(following.name and not following.role for following in statement.terms[1:2])
    return term.part != "verb" and not term.senses and not starts_longer_name and not term.text.endswith(("ing", "ly"))


def _abbreviates(one: Term, other: Term) -> bool:
    """As Postgres does PostgreSQL. Identifiers, such as db1 and db12, do not."""
    short, long = sorted((one.text, other.text), key=len)
    return len(short) >= 4 and long.isalpha() and long.startswith(short)


def spells_out(one: Statement, other: Statement) -> bool:
    """Whether a name in `one` is made of the initials of `other`'s words, as USA is."""
    initials = "".join(term.text[0] for term in other.terms if term.stem not in one.stems)
    return len(initials) > 1 and any(term.name and term.text.startswith(initials) for term in one.unmatched(other))


def _pick_other_sides(one: Statement, other: Statement) -> bool:
    ours, theirs = _sides(one), _sides(other)
    return any(sides.isdisjoint(theirs[entry]) for entry, sides in ours.items() if entry in theirs)


def _sides(statement: Statement) -> dict[int, set[int]]:
    sides = defaultdict(set)
    for term in statement.terms:
        for sense in term.senses:
            if not term.negated and (sense.kind == "choice" or (sense.kind == "action" and term.part != "noun")):
                sides[sense.entry].add(sense.side)
    return sides


def _substitute(one: Statement, other: Statement, embedder: Embeds) -> bool:
    """The same sentence but for one slot, filled with something else."""
    ours, theirs = _picked(one, other), _picked(other, one)
    if not (0 < len(ours) <= 2 and 0 < len(theirs) <= 2) or _frame(one, ours) != _frame(other, theirs):
        return False
    if any(term.negated for term in one.terms) != any(term.negated for term in other.terms):
        return False
    if one.quantities and other.quantities and not (_is_counted(ours[0], one) and _is_counted(theirs[0], other)):
        # Around one same amount, "takes", "lasts" and "comes to" all say the same.
        return False
    if ours[0].part == theirs[0].part == "verb":
        return closeness(ours[:1], theirs[:1], embedder) < _TWIN_VERBS
    return closeness(ours, theirs, embedder) < (_TWIN_WORDS if len(ours) == len(theirs) == 1 else _TWIN_PHRASES)


def closeness(ours: Sequence[Term], theirs: Sequence[Term], embedder: Embeds) -> float:
    first, second = embedder.embed([" ".join(term.text for term in terms) for terms in (ours, theirs)])
    return float(first @ second)


def part_ways(one: Statement, other: Statement, embedder: Embeds) -> bool:
    """For conclusions drawn from the very same words, where a difference is far likelier to be meant."""
    ours, theirs = _picked(one, other), _picked(other, one)
    if not ours or not theirs or one.terms[0] not in ours or other.terms[0] not in theirs:
        return False
    shared_stance = any(not term.asserts.isdisjoint(mate.asserts) for term in one.terms for mate in other.terms)
    return not shared_stance and closeness(ours, theirs, embedder) < _TWIN_VERBS


def _is_counted(term: Term, statement: Statement) -> bool:
    """Whether the term says what an amount is of, or for."""
    follows = any(term.text.removesuffix("s") == quantity.counts for quantity in statement.quantities)
    return term.part != "verb" and (follows or (term.part == "noun" and len(statement.terms) > 1))


def _frame(statement: Statement, slot: Sequence[Term]) -> list[str]:
    """The stems around the slot, with one gap for each run of its terms."""
    frame: list[str] = []
    for term in statement.terms:
        filler = f"_{term.role}" if term in slot else term.stem
        if frame[-1:] != [filler]:
            frame.append(filler)
    return frame
