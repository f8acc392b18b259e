"""Confidence inflation: certainty that nothing in the trace has earned."""

import re
from collections.abc import Iterator
from functools import partial

from phigate.models.reasoning import IncoherenceFlag, IncoherenceType, Severity
from phigate.scoring.text.reasoning.flags import flag
from phigate.scoring.text.reasoning.stance import CERTAINTY, EMPHASIS, EVIDENCE, HEDGE, asserted
from phigate.scoring.text.reasoning.statements import Statement
from phigate.scoring.text.reasoning.trace import Trace

_flag = partial(flag, IncoherenceType.CONFIDENCE_INFLATION)


def detect(trace: Trace) -> Iterator[IncoherenceFlag]:
    """A doubt stays open until a statement cites evidence. Arithmetic does not close it: a sum of guesses is a guess."""
    doubt: tuple[Statement, str] | None = None
    has_evidence = False
    quoted = {phrase.lower() for pattern in (CERTAINTY, EMPHASIS) for phrase in pattern.findall(trace.question.text)}
    for statement in trace.statements:
        certain, emphatic = _own(CERTAINTY, statement, quoted), _own(EMPHASIS, statement, quoted)
        hedges = HEDGE.findall(CERTAINTY.sub(" ", statement.text) if certain else statement.text)
        if asserted(EVIDENCE, statement.text):
            doubt, has_evidence = None, True
        if doubt and (certain or (emphatic and not hedges)):
            summary = f'"{doubt[1]}" becomes "{(certain or emphatic)[0]}" with no evidence in between.'
            severity, confidence = (Severity.CRITICAL, 0.9) if certain else (Severity.MEDIUM, 0.6)
            yield _flag(severity, confidence, summary, doubt[0], statement)
            doubt = None
        elif certain and not has_evidence:
            confidence = 0.85 if len(certain + emphatic) > 1 or hedges else 0.55 if statement.computes else 0.75
            yield _flag(Severity.HIGH, confidence, f'"{certain[0]}" is claimed with no evidence.', statement)
        elif len(emphatic) > 1 and not has_evidence:
            yield _flag(Severity.MEDIUM, 0.5, f'"{emphatic[0]}" is claimed with no evidence.', statement)
        elif hedges:
            doubt, has_evidence = (statement, hedges[0]), False


def _own(pattern: re.Pattern[str], statement: Statement, quoted: set[str]) -> list[str]:
    """The phrases that the writer asserts, and did not just take over from the question."""
    if statement.text.endswith("?"):
        return []
    return [hit[0] for hit in asserted(pattern, statement.text) if hit[0].lower() not in quoted]
