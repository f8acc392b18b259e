"""How detectors write a flag, and how flags lower the scores."""

import math
from collections.abc import Sequence

from phigate.models.reasoning import CoherenceConfig, IncoherenceFlag, IncoherenceType, Severity
from phigate.scoring.text.reasoning.statements import Statement

_COST = {Severity.LOW: 0.15, Severity.MEDIUM: 0.4, Severity.HIGH: 0.7, Severity.CRITICAL: 1.0}
_QUOTED_CHARACTERS = 160
_SUGGESTIONS = {
    IncoherenceType.PREMISE_ABANDONMENT: "Use the premise, or say why it does not apply.",
    IncoherenceType.CONCLUSION_DRIFT: "Conclude what the steps show about the question that was asked.",
    IncoherenceType.CONFIDENCE_INFLATION: "Give the evidence that settles it, or keep the doubt.",
    IncoherenceType.SCOPE_CREEP: "Drop the digression, or say how it bears on the question.",
    IncoherenceType.CIRCULAR_RETURN: "Replace the repeat with a step that adds something.",
    IncoherenceType.CONTRADICTION: "Decide which statement holds, and withdraw the other.",
    IncoherenceType.NUMERIC_ERROR: "Work this step again from the numbers in the question.",
}


def flag(
    pattern: IncoherenceType, severity: Severity, confidence: float, summary: str, *cited: Statement
) -> IncoherenceFlag:
    """A flag that spans and quotes `cited`, of which at least one is from the trace and not the question."""
    steps = [statement.step for statement in cited if statement.step >= 0] or [cited[0].step]
    return IncoherenceFlag(
        type=pattern,
        severity=severity,
        confidence=round(confidence, 3),
        step_range=(min(steps), max(steps)),
        summary=summary,
        evidence=" ".join(map(_quote, dict.fromkeys(cited))),
        suggestion=_SUGGESTIONS[pattern],
    )


def ramp(value: float, even: float, sure: float) -> float:
    """A confidence that is 0.5 where `value` is `even`, and rises to 0.95 at `sure`."""
    return min(0.95, max(0.0, 0.5 + 0.45 * (value - even) / (sure - even)))


def pattern_scores(flags: Sequence[IncoherenceFlag], config: CoherenceConfig) -> dict[IncoherenceType, float]:
    """For each enabled pattern, Π (1 − severity × confidence) over its flags."""
    return {
        pattern: math.prod((1 - _COST[f.severity] * f.confidence for f in flags if f.type is pattern), start=1.0)
        for pattern in IncoherenceType
        if pattern in config.enabled_detectors
    }


def overall_score(scores: dict[IncoherenceType, float], config: CoherenceConfig) -> float:
    """The weighted mean of the pattern scores, or 1 if there are none."""
    weights = {pattern: config.weights.get(pattern, 1.0) for pattern in scores}
    total = sum(weights.values())
    return sum(weight * scores[pattern] for pattern, weight in weights.items()) / total if total else 1.0


def shorten(text: str, limit: int = _QUOTED_CHARACTERS) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def _quote(statement: Statement) -> str:
    place = f"Step {statement.step + 1}" if statement.step >= 0 else "Question"
    return f'{place}: "{shorten(statement.text)}"'
