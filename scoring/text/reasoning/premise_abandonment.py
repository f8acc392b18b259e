"""Premise abandonment: something is laid down as a basis, and the reasoning then goes on without it."""

from collections.abc import Iterator
from functools import partial

from phigate.models.reasoning import IncoherenceFlag, IncoherenceType, Severity
from phigate.scoring.text.reasoning import bookkeeping
from phigate.scoring.text.reasoning.contradiction import reversals
from phigate.scoring.text.reasoning.flags import flag, ramp
from phigate.scoring.text.reasoning.relevance import is_working_talk
from phigate.scoring.text.reasoning.stance import CONCLUSION, DIGRESSION, PREMISE, asserted
from phigate.scoring.text.reasoning.statements import Statement
from phigate.scoring.text.reasoning.trace import Trace
from phigate.scoring.text.words import phrases

_flag = partial(flag, IncoherenceType.PREMISE_ABANDONMENT)
_DISMISSAL = phrases(r"""
    ignor(?:e|ing), disregard(?:ing)?, forget(?:ting)?, never mind, pretend,
    (?:set|setting|put|putting|leave|leaving)(?: \w+){0,4} aside,
    (?:no longer|do(?:es)?(?:n't| not))(?: \w+ly| even)? (?:matters?|appl(?:y|ies)),
    no longer (?:holds?|relevant|important|binding),
    (?:drop|abandon|discard|scrap|skip|dismiss|overlook|neglect|omit)\w*(?: \w+){0,2}
    (?:assumption|premise|condition|constraint|requirement|fact)s?,
    (?:regardless of|instead of|rather than|contrary to|despite|no matter)
    (?:what (?:the (?:problem|question)|was (?:given|stated))|the (?:given|stated))
""")
_REASON = phrases("because, since, as it, as they, given that")
_CONDITION = phrases("""
    ^since, ^because, ^if, ^as, must, only, always, never, cannot, has to, have to, needs? to be,
    (?:depends?|rel(?:y|ies)|rests?|hinges?) on
""")
_UNUSED = "The premise is stated, and no later step uses it."


def detect(trace: Trace) -> Iterator[IncoherenceFlag]:
    """Premises that the trace states, then the numbers that the question gives or a step works out."""
    for statement in trace.statements[:-1]:
        if not DIGRESSION.search(statement.text):
            confidence = (
                _unused_in_sum(trace, statement) if trace.is_calculation else _unused_in_prose(trace, statement)
            )
            yield _flag(Severity.HIGH, confidence, _UNUSED, statement, trace.statements[-1])
    yield from _dismissed(trace)
    for premise, later, confidence, _ in reversals(trace):
        if PREMISE.search(premise.own_words) and not premise.code:
            yield _flag(Severity.HIGH, confidence, "A later step goes against the premise.", premise, later)
    yield from bookkeeping.flags(trace, IncoherenceType.PREMISE_ABANDONMENT)


def _unused_in_sum(trace: Trace, premise: Statement) -> float:
    """In a calculation a premise is used when its numbers are, or failing those, its words."""
    if premise.computes:
        return 0.0
    is_marked = bool(PREMISE.search(premise.text))
    later = trace.statements[premise.at + 1 :]
    idle = [q for q in trace.ledger.stated if q.statement is premise and not q.mentions and q.number.value != 1]
    novel = trace.novel_words(premise, *trace.statements[: premise.at])
    dropped = novel.difference(*(statement.topic for statement in later))
    if any(not quantity.number.spelled for quantity in idle) or (idle and not is_working_talk(trace, premise)):
        return 0.9 if is_marked else 0.65 if dropped and not CONCLUSION.search(premise.text) else 0.35
    if is_marked and any(g.number.value in premise.values and g.mentions == 1 for g in trace.ledger.givens):
        return 0.7
    if len(dropped) < max(1, len(novel) / 2):
        return 0.0
    if is_marked:
        return ramp(len(dropped), 2 if premise.values else 1, 4)
    if (premise.at == 0 or _CONDITION.search(premise.text)) and not is_working_talk(trace, premise):
        return ramp(len(dropped), 4 if premise.values else 3, 7)
    return 0.0


def _unused_in_prose(trace: Trace, premise: Statement) -> float:
    """Elsewhere it is used when a later step shares its own words or numbers, or is close to it in meaning."""
    if not PREMISE.search(premise.own_words) or len(premise.topic) < 2 or premise.at == len(trace.statements) - 2 > 0:
        return 0.0
    if trace.is_about_code:  # the command that follows may be what uses it
        return 0.0
    later = trace.statements[premise.at + 1 :]
    own = trace.novel_words(premise) or premise.topic
    if any(premise.values & statement.values for statement in later):
        return 0.0
    kept = 1 - len(own.difference(*(statement.topic for statement in later))) / len(own)
    closest = float(trace.similarity[premise.at, premise.at + 1 :].max())
    return ramp(closest + kept, 0.42, 0.1) * (1 if len(later) > 1 else 0.6)


def _dismissed(trace: Trace) -> Iterator[IncoherenceFlag]:
    for statement in trace.statements:
        if asserted(_DISMISSAL, statement.own_words) and not _REASON.search(statement.text):
            confidence = 0.75 if trace.is_calculation or PREMISE.search(statement.text) else 0.4
            yield _flag(Severity.HIGH, confidence, "A premise is set aside with no reason given.", statement)
