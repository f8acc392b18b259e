"""Numeric error: arithmetic that is wrong, a number from nowhere, or a calculation whose books do not balance."""

from collections.abc import Iterator

from phigate.models.reasoning import IncoherenceFlag, IncoherenceType, Severity
from phigate.scoring.text.reasoning import bookkeeping
from phigate.scoring.text.reasoning.flags import flag
from phigate.scoring.text.reasoning.trace import Trace


def detect(trace: Trace) -> Iterator[IncoherenceFlag]:
    """Arithmetic is checked in any trace. The other checks need a calculation from the question's numbers."""
    for statement in trace.statements:
        if statement.wrong_equations and statement not in trace.corrected:
            left, right = statement.wrong_equations[0]
            worked, stated = (left, right) if len(left.numbers) > 1 else (right, left)
            summary = f"The arithmetic comes to {worked.values()[0]:.10g}, not {stated.values()[-1]:.10g}."
            yield flag(IncoherenceType.NUMERIC_ERROR, Severity.CRITICAL, 0.9, summary, statement)
    yield from bookkeeping.flags(trace, IncoherenceType.NUMERIC_ERROR)
