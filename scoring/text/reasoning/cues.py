"""The signs that a calculation has gone wrong. Each function yields a summary and the statements that show it."""

import re
from collections.abc import Iterator
from itertools import combinations

from phigate.scoring.text.reasoning.ledger import Figure, key
from phigate.scoring.text.reasoning.statements import Statement
from phigate.scoring.text.reasoning.trace import Trace
from phigate.scoring.text.words import stem, topic_words, words

Sightings = Iterator[tuple[str, *tuple[Statement, ...]]]

_MEASURES = topic_words("""
    second minute hour day week month year mile feet foot inch yard meter km kilometer pound ounce kg kilogram gram
    gallon liter cup degree dollar
""") | {"$"}
_COMMON_KNOWLEDGE = {0, 0.01, 0.05, 0.1, 0.25, 0.5, 1, 2, 3, 3.14, 4, 5, 7, 10, 12, 16, 24, 25, 30, 31, 52, 60, 100}
_COMMON_KNOWLEDGE |= {180, 360, 365, 1000, 1024, 1440, 2000, 3600, 5280}
_CONVERSIONS = (
    ("minute", "hour", {60, 0.5, 0.25, 1.5}),
    ("day", "week", {7, 5, 14}),
    ("week", "month", {4}),
    ("week", "year", {52}),
    ("month", "year", {12}),
)
_PERIOD_NAMES = {"hourly": "hour", "daily": "day", "weekly": "week", "monthly": "month", "annual": "year"}
_NOT_A_SPAN = re.compile(
    r"(?:one|last|this|next|that|first|second|third) (?:day|week|month|year)|years? old|days \w+ week"
)
_AFTER = re.compile(r"\bafter (?:about |around |the )?\Z", re.IGNORECASE)
_COUNTED = re.compile(r"how many (?:more |fewer |total )?(\w+)", re.IGNORECASE)
_MAX_TERMS = 32


def unused_given(trace: Trace) -> Sightings:
    for given in _distinct_givens(trace):
        if not given.mentions and not _is_small_count(given):
            yield f"The question gives {given.written}, and no step uses it.", given.statement, trace.statements[-1]


def idle_given(trace: Trace) -> Sightings:
    used = {given.number.value for given in trace.ledger.givens if given.uses}
    for given in _distinct_givens(trace):
        is_reported = not given.mentions and not _is_small_count(given)
        is_a_pair = given.number.spelled and _is_small_count(given)
        if given.number.value not in used and not is_reported and not is_a_pair:
            yield f"The given {given.written} enters no sum.", given.statement, trace.statements[-1]


def underused_given(trace: Trace) -> Sightings:
    used = {given.number.value for given in trace.ledger.givens if given.uses}
    for given in trace.ledger.givens:
        if not given.uses and given.number.value in used - {1}:
            summary = f"The question gives {given.written} more often than the sums use it."
            yield summary, given.statement, trace.statements[-1]


def dead_end(trace: Trace) -> Sightings:
    latest = {result.number.value: result for result in trace.ledger.results}
    for result in trace.ledger.results[:-1]:
        is_standing = latest[result.number.value] is result and result.statement not in trace.corrected
        if not result.uses and not result.mentions and result.signs and is_standing:
            yield f"{result.written} is worked out and then never used.", result.statement, trace.statements[-1]


def from_nowhere(trace: Trace) -> Sightings:
    for stated in trace.ledger.stated:
        if stated.uses and _needs_a_source(trace, stated):
            yield f"{stated.written} is neither given nor worked out.", stated.statement


def assumed_number(trace: Trace) -> Sightings:
    for stated in trace.ledger.stated:
        if stated.uses and not _needs_a_source(trace, stated):
            yield f"{stated.written} is brought in without working.", stated.statement


def impossible_value(trace: Trace) -> Sightings:
    """A negative amount, or a fraction of something that is counted."""
    results = trace.ledger.results
    asks_amount = trace.ask.lower().startswith("how") and all(g.number.value >= 0 for g in trace.ledger.givens)
    for result in results:
        if result.number.value < 0 and asks_amount:
            yield f"The amount {result.written} is negative.", result.statement
    counted = _COUNTED.match(trace.ask)
    if counted and stem(counted[1].lower()) not in _MEASURES and (answer := _fractional_answer(trace)):
        yield f"The count {answer.written} is not a whole number.", answer.statement


def uneven_result(trace: Trace) -> Sightings:
    if answer := _fractional_answer(trace):
        yield f"The answer {answer.written} does not come out even.", answer.statement
    if all(given.number.value.is_integer() or given.number.kind == "fraction" for given in trace.ledger.givens):
        for result in trace.ledger.results[:-1]:
            if result.number.kind == "plain" and not result.number.value.is_integer():
                yield f"{result.written} does not come out even.", result.statement


def unlike_terms(trace: Trace) -> Sightings:
    for result in trace.ledger.results:
        if not _only(result, "+-"):
            continue
        units = [operand.unit for operand in result.operands if operand.unit]
        kinds = {o.number.kind in ("percent", "fraction", "multiple") for o in result.operands if o.given or o.unit}
        rates = {bool(operand.per) for operand in result.operands if operand.given}
        clash = any(not one & other and (one | other) & _MEASURES for one, other in combinations(units, 2))
        if clash or len(kinds) > 1 or len(rates) > 1:
            yield f"{result.written} adds or subtracts quantities of different kinds.", result.statement


def missing_conversion(trace: Trace) -> Sightings:
    spans = _NOT_A_SPAN.sub("", trace.question.text.lower())
    periods = {_PERIOD_NAMES.get(word, word.removesuffix("s")) for word in words(spans)}
    values = {value for statement in trace.statements for value in statement.values}
    for short, long, factors in _CONVERSIONS:
        if {short, long} <= periods and not factors & values:
            yield f"The question mixes {short}s and {long}s, and no step converts them.", trace.statements[-1]


def undone_step(trace: Trace) -> Sightings:
    for result in trace.ledger.results:
        terms = _terms(result, "+-")
        if any((term, not inverse) in terms for term, inverse in terms if _is_tracked(term)):
            yield f"{result.written} adds a quantity and takes it away again.", result.statement


def repeated_factor(trace: Trace) -> Sightings:
    for result in trace.ledger.results:
        factors = [factor for factor in result.operands if _is_tracked(factor)] if _only(result, "*/") else []
        if any(factor in _sources(other) for factor in factors for other in factors):
            yield f"{result.written} applies a factor that is already in it.", result.statement


def other_quantity(trace: Trace) -> Sightings:
    last, counted = trace.statements[-1], _COUNTED.match(trace.ask)
    wanted = topic_words(counted[1]) if counted else frozenset()
    if wanted - last.topic or ("percent" in trace.ask and not re.search("%|percent", last.text)):
        yield "The last step does not name the quantity that the question asks for.", last


def _distinct_givens(trace: Trace) -> list[Figure]:
    """One given of each value, less those that a sound solution may leave out."""
    distinct = {given.number.value: given for given in trace.ledger.givens if given.number.value != 1}
    return [given for given in distinct.values() if given.mentions or not _can_go_unsaid(trace, given)]


def _can_go_unsaid(trace: Trace, given: Figure) -> bool:
    return _sets_the_scene(given) or _is_total_of_parts(trace, given) or _is_applied_silently(trace, given)


def _sets_the_scene(given: Figure) -> bool:
    """As "after ten minutes" does. A writer who means a span to be used mostly puts it in digits."""
    before = given.statement.text[max(0, given.number.start - 20) : given.number.start]
    return given.number.spelled and given.number.kind == "plain" and bool(_AFTER.search(before))


def _is_total_of_parts(trace: Trace, given: Figure) -> bool:
    """As the 10 in "10 bags, of which 6 bags hold sand and 4 bags salt", where the steps use the parts."""
    unit = topic_words(given.following[:20].strip().partition(" ")[0])
    parts = [q.number.value for q in trace.ledger.givens[:_MAX_TERMS] if q.mentions and unit & q.unit]
    return len(parts) > 1 and sum(parts) == given.number.value


def _is_applied_silently(trace: Trace, given: Figure) -> bool:
    """Whether a step uses what "twice" or "half" makes of another given, without showing the working."""
    factor = given.number.value
    if given.number.kind not in ("multiple", "fraction") or not factor:
        return False
    scaled = {key(q.number.value * by) for q in trace.ledger.givens[:_MAX_TERMS] for by in (factor, 1 / factor)}
    return any(stated.uses and key(stated.number.value) in scaled for stated in trace.ledger.stated[:_MAX_TERMS])


def _is_small_count(given: Figure) -> bool:
    """A count such as "her 3 sons" often only announces a list."""
    return given.number.kind == "plain" and given.number.value <= 4


def _needs_a_source(trace: Trace, stated: Figure) -> bool:
    """False for a number that anyone knows, or that is one unwritten operation away from those in hand."""
    value = key(stated.number.value)
    if value in _COMMON_KNOWLEDGE:
        return False
    earlier = [result for result in trace.ledger.results[:_MAX_TERMS] if result.statement.at <= stated.statement.at]
    known = [
        q.number.value for q in [*trace.ledger.givens[:_MAX_TERMS], *earlier] if stated not in q.operands or q.given
    ]
    reachable = (x for a in known for b in [*known, 1, 7, 12, 60, 100] if b for x in (a + b, a - b, a * b, a / b))
    return not any(abs(abs(x) - value) <= 1e-5 * value for x in reachable)


def _fractional_answer(trace: Trace) -> Figure | None:
    """The last result, if it is not whole and the trace does not go on to round it."""
    for answer in trace.ledger.results[-1:]:
        value, last = answer.number.value, trace.statements[-1]
        after = [n for n in last.numbers if last is not answer.statement or n.start > answer.number.start]
        if not value.is_integer() and not any(n.value.is_integer() and abs(n.value - value) < 1 for n in after):
            return answer
    return None


def _only(quantity: Figure, signs: str) -> bool:
    return _MAX_TERMS > len(quantity.signs) == len(quantity.operands) - 1 > 0 and set(quantity.signs) <= set(signs)


def _is_tracked(quantity: Figure) -> bool:
    return bool(quantity.given or quantity.equation) and quantity.number.value > 2


def _sources(quantity: Figure) -> list[Figure]:
    """The nearest of the quantities that it was worked out from."""
    sources = quantity.operands[:_MAX_TERMS]
    for at in range(_MAX_TERMS):
        sources += sources[at].operands[:_MAX_TERMS] if at < len(sources) else []
    return sources


def _terms(result: Figure, signs: str) -> list[tuple[Figure, bool]]:
    """`result` expanded through one pair of inverse operations. Each term says whether it enters inverted."""
    pending, terms = [(result, False)], []
    for _ in range(_MAX_TERMS):
        if not pending:
            break
        quantity, inverse = pending.pop()
        if _only(quantity, signs):
            marks = signs[0] + quantity.signs
            pending += [(o, inverse != (mark == signs[1])) for o, mark in zip(quantity.operands, marks, strict=True)]
        else:
            terms.append((quantity, inverse))
    return terms
