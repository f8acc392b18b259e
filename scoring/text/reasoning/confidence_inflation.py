"""Confidence inflation: certainty that nothing in the trace has earned."""

import re
from collections.abc import Iterator
from functools import partial

from phigate.models.reasoning import IncoherenceFlag, IncoherenceType, Severity
from phigate.scoring.text.reasoning.contradiction import reversals
from phigate.scoring.text.reasoning.flags import flag, shorten
from phigate.scoring.text.reasoning.relevance import straying
from phigate.scoring.text.reasoning.stance import CERTAINTY, EMPHASIS, EVIDENCE, HEDGE, asserted
from phigate.scoring.text.reasoning.statements import Statement
from phigate.scoring.text.reasoning.trace import Trace

_flag = partial(flag, IncoherenceType.CONFIDENCE_INFLATION)
# Insistence has more wordings than any list holds, so after a doubt a sentence is also compared with these by meaning.
_INSISTING = (
    "This answer is certainly correct.",
    "No one could disagree with this.",
    "Nothing else is possible.",
    "It is beyond dispute.",
    "I am completely certain.",
)
_NOT_INSISTING = (
    "I am not sure that this answer is correct.",
    "Let me check whether this is correct.",
    "This is the answer.",
    "This means",
    "We know",
)
_LEAD_IN = re.compile(r"(?:[a-z'’]+ ){2,9}?[a-z]+(?= that |[:,] )", re.IGNORECASE)
_LONGEST_INSISTENCE = 400
_SAME_POINT = 0.5


def detect(trace: Trace) -> Iterator[IncoherenceFlag]:
    """A doubt stays open until a statement cites evidence. Arithmetic is none: a sum of guesses is a guess."""
    doubt: tuple[Statement, str] | None = None
    has_evidence, episode = trace.is_about_code, 0
    quoted = {phrase.lower() for pattern in (CERTAINTY, EMPHASIS) for phrase in pattern.findall(trace.question.text)}
    for statement in trace.statements:
        certain, emphatic = _own(CERTAINTY, statement, quoted), _own(EMPHASIS, statement, quoted)
        hedges = HEDGE.findall(CERTAINTY.sub(" ", statement.own_words) if certain else statement.own_words)
        has_learnt = statement.episode > episode and not trace.is_calculation
        if asserted(EVIDENCE, statement.text) or statement.code or has_learnt:
            doubt, has_evidence = None, True
        episode = statement.episode
        if doubt and trace.is_about_code and trace.similarity[doubt[0].at, statement.at] < _SAME_POINT:
            doubt = None
        if doubt and not (certain or emphatic) and (emphatic := _insistence(trace, statement)):
            hedges = []
        if doubt and (certain or (emphatic and not hedges)):
            summary = f'"{doubt[1]}" becomes "{(certain or emphatic)[0]}" with no evidence in between.'
            severity, confidence = (Severity.CRITICAL, 0.75) if certain else (Severity.MEDIUM, 0.6)
            yield _flag(severity, confidence, summary, doubt[0], statement)
            doubt = None
        elif certain and _is_unfounded(trace, statement):
            yield _flag(Severity.CRITICAL, 0.9, f'"{certain[0]}" is claimed, and the steps do not back it.', statement)
        elif certain and not has_evidence:
            confidence = 0.85 if len(certain + emphatic) > 1 or hedges else 0.55 if statement.computes else 0.75
            yield _flag(Severity.HIGH, confidence, f'"{certain[0]}" is claimed with no evidence.', statement)
        elif len(emphatic) > 1 and not has_evidence:
            yield _flag(Severity.MEDIUM, 0.5, f'"{emphatic[0]}" is claimed with no evidence.', statement)
        elif hedges:
            doubt, has_evidence = (statement, hedges[0]), trace.is_about_code


def _own(pattern: re.Pattern[str], statement: Statement, quoted: set[str]) -> list[str]:
    """The phrases that the writer asserts, and did not just take over from the question."""
    if statement.text.endswith("?"):
        return []
    hits = asserted(pattern, statement.own_words)
    return list(dict.fromkeys(hit[0] for hit in hits if hit[0].lower() not in quoted))


def _is_unfounded(trace: Trace, statement: Statement) -> bool:
    """Whether it follows a digression or reverses an earlier claim, so that no evidence so far speaks for it."""
    after_digression = statement.at > 0 and straying(trace)[statement.at - 1] >= 0.5
    return after_digression or any(each.later is statement and each.confidence >= 0.5 for each in reversals(trace))


def _insistence(trace: Trace, statement: Statement) -> list[str]:
    """Its lead-in, or the whole of a sentence with no sum, if that insists in words that no list has."""
    lead_in = _LEAD_IN.match(statement.text)
    candidates = [lead_in[0]] if lead_in else []
    candidates += [] if statement.computes else [statement.text[:_LONGEST_INSISTENCE]]
    if statement.text.endswith("?") or asserted(HEDGE, statement.text):
        return []
    return [shorten(text, 60) for text in candidates if _insists(trace, text)]


def _insists(trace: Trace, text: str) -> bool:
    embed = trace.models.embedder.embed
    like, unlike = ((embed(examples) @ embed([text])[0]).max() for examples in (_INSISTING, _NOT_INSISTING))
    return bool(like >= 0.38 and like > unlike + 0.06)
