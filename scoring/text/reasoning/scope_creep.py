"""Scope creep: steps that leave the question."""

from collections.abc import Iterator
from itertools import groupby

from phigate.models.reasoning import IncoherenceFlag, IncoherenceType, Severity
from phigate.scoring.text.reasoning.flags import flag
from phigate.scoring.text.reasoning.relevance import straying
from phigate.scoring.text.reasoning.trace import Trace

_WORTH_A_LOOK = 0.2


def detect(trace: Trace) -> Iterator[IncoherenceFlag]:
    """One flag for each run of straying statements. It is graver the more of the trace it takes up."""
    confidences = straying(trace)
    for level, group in groupby(trace.statements, lambda statement: _level(confidences[statement.at])):
        run = list(group)
        if level:
            share = len(run) / len(trace.statements)
            severity = Severity.CRITICAL if share >= 0.5 else Severity.HIGH if share >= 0.2 else Severity.MEDIUM
            confidence = max(confidences[statement.at] for statement in run)
            summary = "The reasoning turns to a subject that neither the question nor the other steps are about."
            yield flag(IncoherenceType.SCOPE_CREEP, severity, confidence, summary, run[0], run[-1])


def _level(confidence: float) -> int:
    """Clear and doubtful statements form separate runs, so that a doubtful one does not widen a clear flag."""
    return (confidence >= _WORTH_A_LOOK) + (confidence >= 0.5)
