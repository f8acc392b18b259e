"""Circular return: a step that goes back to an earlier one and adds nothing, or a claim that is its own reason."""

import re
from collections.abc import Iterator
from functools import lru_cache, partial

import numpy as np

from phigate.models.reasoning import IncoherenceFlag, IncoherenceType, Severity
from phigate.scoring.text.reasoning.contradiction import reversals
from phigate.scoring.text.reasoning.flags import flag, ramp
from phigate.scoring.text.reasoning.stance import CONTRAST, RETURN, unframed
from phigate.scoring.text.reasoning.statements import Statement
from phigate.scoring.text.reasoning.trace import Trace
from phigate.scoring.text.words import is_negative, phrases, topic_words, words

_flag = partial(flag, IncoherenceType.CIRCULAR_RETURN)
_BECAUSE = phrases("because, since, follows from, due to")
_NEXT_ARGUMENT = re.compile(r";|,? and (?=[^,;]{1,200} (?:because|since) )")
_SUPPOSITION = phrases(r"(?:assum|suppos|presum)(?:e|ing), let(?:'s| us) say, take (?:it )?(?:as|for granted)")
_APPEAL = phrases(r"(?:assum|suppos|presum)(?:ed|ption|ition), premise")
_QUOTED_MESSAGE = re.compile(r'(?<!\w)["“]\w[^"“” ]*+ [^"“”]{1,300}+["”]')
_MAX_ARGUMENTS = 4
_CANDIDATES = 3
_ALIKE = 0.8


def detect(trace: Trace) -> Iterator[IncoherenceFlag]:
    yield from _repeats(trace)
    yield from _own_reasons(trace)
    yield from _assumed_answer(trace)


def _repeats(trace: Trace) -> Iterator[IncoherenceFlag]:
    seen = set(trace.question.values)
    reversing = {reversal.later for reversal in reversals(trace)}
    for later in trace.statements:
        nearest = np.argsort(-trace.similarity[later.at, : later.at], kind="stable")[:_CANDIDATES]
        is_new = later in reversing or not all(number.value in seen or number.spelled for number in later.numbers)
        if len(nearest) and not is_new and not _is_entry(later) and not _quotes_question(trace, later):
            confidence, at = max((_repetition(trace, trace.statements[at], later), -int(at)) for at in nearest)
            summary = "The step goes back to an earlier one and adds nothing to it."
            severity = Severity.LOW if trace.is_about_code else Severity.HIGH
            yield _flag(severity, confidence, summary, trace.statements[-at], later)
        seen |= later.values


def _repetition(trace: Trace, earlier: Statement, later: Statement) -> float:
    """The confidence that `later`, which has no new number, only says `earlier` again."""
    if _is_excused(trace, earlier, later):
        return 0.0
    if _wording(earlier) in _wording(later) and len(later.topic - earlier.topic) <= 3 and len(_wording(earlier)) > 12:
        return 0.95 if is_negative(earlier.claim) == is_negative(later.claim) or later.computes else 0.0
    cosine = float(trace.similarity[earlier.at, later.at])
    is_announced = bool(RETURN.search(later.text))
    if is_announced:
        return ramp(cosine, 0.3 if trace.is_calculation else 0.55, 0.8)
    if _is_parallel(trace, earlier, later) or is_negative(earlier.claim) != is_negative(later.claim):
        return 0.0
    if later.computes:
        return ramp(cosine, 0.6, 0.9) if _sums(later) <= _sums(earlier) else 0.0
    sums_up = later is trace.statements[-1] and later.step - earlier.step == 1
    if sums_up or later.at - earlier.at == 1 or not later.values <= earlier.values:
        return 0.0
    if trace.is_calculation:
        answer = trace.ledger.results[-1].number.value if trace.ledger.results else None
        return 0.0 if answer in later.values else ramp(cosine, 0.6 if later.values else 0.7, 0.9)
    is_reworded = len(later.topic - earlier.topic) > len(later.topic) / 2
    return ramp(cosine, _ALIKE + 0.03 if is_reworded else _ALIKE - 0.05, 0.95)


def _is_excused(trace: Trace, earlier: Statement, later: Statement) -> bool:
    """An answer may sum up its thinking. An agent may restate its plan, and go back to a point once it knows more."""
    if earlier.is_thinking and not later.is_thinking:
        return True
    is_open = any(each.is_plan or each.code or each.text.endswith(("?", ":")) for each in (earlier, later))
    has_turned = earlier.episode != later.episode or CONTRAST.search(later.text)
    return not trace.is_calculation and bool(is_open or has_turned or _QUOTED_MESSAGE.search(earlier.text))


def _is_parallel(trace: Trace, earlier: Statement, later: Statement) -> bool:
    """Whether it does the same work for another item, or is one more line of a running table."""
    known = trace.question.topic
    swaps_item = (later.topic - earlier.topic) & known and (earlier.topic - later.topic) & known
    swaps_name = _names(later) - _names(earlier) and _names(earlier) - _names(later)
    is_table = not trace.is_calculation and (trace.similarity[later.at] >= _ALIKE).sum() > 3
    return bool(swaps_name or is_table or (swaps_item and later.computes))


def _quotes_question(trace: Trace, statement: Statement) -> bool:
    """Setting out the question before any work is done is not a return to it."""
    opening = trace.statements[: statement.at + 1]
    return all(earlier.text in trace.question.text for earlier in opening) and len({s.text for s in opening}) == len(
        opening
    )


def _is_entry(statement: Statement) -> bool:
    """A heading or a "key: value" line recurs in any list."""
    label, colon, value = statement.text.partition(":")
    is_short = len(label.split()) <= 4 and len(value.split()) <= 4 and not RETURN.search(label)
    return bool(colon and (is_short or not value)) or (len(statement.topic) < 2 and not statement.numbers)


def _names(statement: Statement) -> set[str]:
    return set(re.findall(r"(?<= )[A-Z]\w*|\b[a-z]+[_\d]\w*", statement.text))


def _wording(statement: Statement) -> str:
    return f" {' '.join(re.findall(r'[^ .,;:!]+', statement.claim.lower()))} "


def _sums(statement: Statement) -> set[frozenset[float]]:
    return {frozenset(n.value for side in equation for n in side.numbers) for equation in statement.equations}


def _own_reasons(trace: Trace) -> Iterator[IncoherenceFlag]:
    """Finds "A because A", and "A because B" followed by "B because A"."""
    arguments: list[tuple[Statement, str, str]] = []
    for statement in trace.statements:
        for claim, reason in _arguments(statement):
            arguments.append((statement, claim, reason))
            for earlier, earlier_claim, earlier_reason in arguments[-20:]:
                if _same(claim, earlier_reason) and _same(reason, earlier_claim):
                    yield _flag(Severity.CRITICAL, 0.8, "The claim is given as its own reason.", earlier, statement)
                    break


def _arguments(statement: Statement) -> Iterator[tuple[str, str]]:
    """Each claim in it, with the reason given. Working is a reason of its own."""
    for clause in [] if statement.computes else _NEXT_ARGUMENT.split(statement.text)[:_MAX_ARGUMENTS]:
        claim, *reason = _BECAUSE.split(clause, maxsplit=1)
        if reason:
            yield claim, reason[0]


def _same(one: str, other: str) -> bool:
    """By their topic words, or where they have too few, as "the answer is 16" has, by all their words."""
    ours, theirs = _content(one), _content(other)
    if len(ours & theirs) >= max(2, 0.7 * len(ours | theirs)):
        return True
    if ours != theirs or is_negative(one) != is_negative(other):
        return False
    fewer, more = sorted((set(words(one)), set(words(other))), key=len)
    return len(fewer) > 1 and fewer <= more and len(more - fewer) <= 2


@lru_cache(maxsize=64)
def _content(clause: str) -> frozenset[str]:
    return frozenset([*topic_words(unframed(clause)), *re.findall(r"\d+", clause)])


def _assumed_answer(trace: Trace) -> Iterator[IncoherenceFlag]:
    """A calculation that supposes its result before it has worked it out, and ends by appealing to that."""
    last = trace.statements[-1]
    if not trace.is_calculation or last.computes:
        return
    for stated in trace.ledger.stated:
        premise = stated.statement
        is_supposed = premise is not last and not premise.computes and _SUPPOSITION.search(premise.text)
        if is_supposed and stated.number.value in last.values and _APPEAL.search(last.text):
            yield _flag(Severity.CRITICAL, 0.8, "The conclusion rests on having been assumed.", premise, last)
            return
