"""Conclusion drift: a conclusion that is not where the question and the steps were heading."""

import math
from collections.abc import Iterator
from functools import partial

from phigate.models.reasoning import IncoherenceFlag, IncoherenceType, Severity
from phigate.scoring.text.reasoning.contradiction import reversals
from phigate.scoring.text.reasoning.flags import flag, ramp
from phigate.scoring.text.reasoning.ledger import key
from phigate.scoring.text.reasoning.relevance import is_working_talk, straying
from phigate.scoring.text.reasoning.stance import CERTAINTY, CONCLUSION, asserted
from phigate.scoring.text.reasoning.statements import Statement
from phigate.scoring.text.reasoning.trace import Trace
from phigate.scoring.text.words import phrases

_flag = partial(flag, IncoherenceType.CONCLUSION_DRIFT)
_NO_ANSWER = phrases(r"""
    (?:cannot|can't|impossible to|no way to|unable to)(?: be)? (?:answer|determin|solv|know|tell|calculat)\w*,
    (?:not enough|insufficient) (?:information|data), no (?:answer|solution), unanswerable, unsolvable
""")


def detect(trace: Trace) -> Iterator[IncoherenceFlag]:
    """Checks the last statement, and every other that presents itself as a conclusion."""
    for statement in trace.statements[1:]:
        is_last, is_marked = statement is trace.statements[-1], bool(CONCLUSION.search(statement.text))
        if is_last or is_marked:
            found = [*_off_topic(trace, statement, is_marked)]
            if is_last:
                found += [*_reversed(trace, statement), *_unearned(trace, statement, is_marked)]
                found += _other_answer(trace, statement, is_marked)
            yield from sorted(found, key=lambda candidate: -candidate.confidence)[:1]


def _off_topic(trace: Trace, conclusion: Statement, is_marked: bool) -> Iterator[IncoherenceFlag]:
    confidence, before = straying(trace)[conclusion.at], trace.statements[: conclusion.at]
    is_all_new = len(conclusion.topic) > 2 and trace.novel_words(conclusion, *before) == conclusion.topic
    if not is_marked and not trace.is_calculation:  # an agent often ends on its next move, which is no conclusion
        confidence *= 0.6
    elif is_all_new and not trace.is_about_code:
        nearest = max(trace.to_question[conclusion.at], trace.similarity[conclusion.at, : conclusion.at].max())
        confidence = max(confidence, ramp(float(nearest), 0.3, 0.1) * (not is_working_talk(trace, conclusion)))
    yield _flag(Severity.CRITICAL, confidence, "The conclusion is about something other than the question.", conclusion)


def _reversed(trace: Trace, conclusion: Statement) -> Iterator[IncoherenceFlag]:
    for conflict in reversals(trace):
        if conflict.later is conclusion:
            summary = "The conclusion reverses what the reasoning established."
            yield _flag(Severity.CRITICAL, conflict.confidence, summary, conflict.earlier, conclusion)


def _unearned(trace: Trace, conclusion: Statement, is_marked: bool) -> Iterator[IncoherenceFlag]:
    """A "therefore" or "definitely" straight after a digression draws on nothing, unless it carries a result."""
    before = trace.statements[conclusion.at - 1]
    concludes = is_marked or asserted(CERTAINTY, conclusion.text)
    if concludes and not conclusion.values and (confidence := straying(trace)[before.at]) >= 0.5:
        summary = "The conclusion is drawn from steps that are about something else."
        yield _flag(Severity.CRITICAL, 0.88 * confidence, summary, before, conclusion)


def _other_answer(trace: Trace, conclusion: Statement, is_marked: bool) -> Iterator[IncoherenceFlag]:
    """In a calculation: the conclusion drops the result that was worked out, or attaches it to something new."""
    if not trace.is_calculation or not trace.ledger.results:
        return
    result = trace.ledger.results[-1]
    if _NO_ANSWER.search(conclusion.text) and not conclusion.values:
        summary = f"The steps arrive at {result.written}, but the conclusion says that there is no answer."
        yield _flag(Severity.HIGH, 0.8, summary, result.statement, conclusion)
    novel = trace.novel_words(conclusion, *trace.statements[: conclusion.at])
    if novel and novel == conclusion.topic and _takes_no_earlier_number(trace, conclusion):
        yield _flag(Severity.CRITICAL, 0.7, "The conclusion is a sum from some other problem.", conclusion)
    novelty = len(novel) / len(conclusion.topic) if len(novel) > 1 and not is_working_talk(trace, conclusion) else 0.0
    summary = "The conclusion answers something that the question did not ask."
    if conclusion.computes or _carries(conclusion, result.number.value):
        yield _flag(
            Severity.HIGH, ramp(novelty, 0.7, 1) * (trace.to_question[conclusion.at] < 0.4), summary, conclusion
        )
    elif novelty:
        yield _flag(Severity.CRITICAL, ramp(novelty, 0.3 if is_marked else 0.5, 0.8), summary, conclusion)
    if not conclusion.equations and conclusion.values and not _carries(conclusion, result.number.value):
        summary = f"The steps arrive at {result.written}, but the conclusion gives another number."
        confidence = 0.4 if _is_one_more_step(trace, conclusion, result.number.value) else 0.8
        yield _flag(Severity.HIGH, confidence + 0.15 * is_marked, summary, result.statement, conclusion)


def _takes_no_earlier_number(trace: Trace, conclusion: Statement) -> bool:
    """Whether it has working, and that takes no number from the question or the steps before it."""
    operands = [q for result in trace.ledger.results if result.statement is conclusion for q in result.operands]
    return bool(operands) and all(q.statement is conclusion for q in operands)


def _carries(conclusion: Statement, result: float) -> bool:
    """Whether it states `result`, perhaps rounded or as a percentage."""
    forms = {
        result,
        100 * result,
        result / 100,
        round(result, 1),
        round(result, 2),
        math.floor(result),
        math.ceil(result),
    }
    return not {key(form) for form in forms}.isdisjoint(map(key, conclusion.values))


def _is_one_more_step(trace: Trace, conclusion: Statement, result: float) -> bool:
    """Whether its number is `result` combined with a given that was still unused, with the working left out."""
    spare = [given.number.value for given in trace.ledger.givens if not given.uses and given.number.value]
    reachable = {key(value) for n in spare for value in (result + n, result - n, result * n, result / n)}
    return not reachable.isdisjoint(map(key, conclusion.values))
