"""Runs the detectors over a trace and scores what they find."""

from collections.abc import Callable, Iterator, Sequence

from pydantic import ValidationError

from phigate.models.errors import InputError
from phigate.models.reasoning import (
    CoherenceConfig,
    CoherenceReport,
    IncoherenceFlag,
    IncoherenceType,
    LlmReview,
    ReasoningStep,
    TraceInput,
)
from phigate.scoring.text.models import TextModels
from phigate.scoring.text.reasoning import (
    circular_return,
    conclusion_drift,
    confidence_inflation,
    contradiction,
    numeric_error,
    premise_abandonment,
    scope_creep,
)
from phigate.scoring.text.reasoning.flags import overall_score, pattern_scores
from phigate.scoring.text.reasoning.formats import clean, parse_trace
from phigate.scoring.text.reasoning.horizon import find_horizon
from phigate.scoring.text.reasoning.trace import Trace

_DETECTORS: dict[IncoherenceType, Callable[[Trace], Iterator[IncoherenceFlag]]] = {
    IncoherenceType.PREMISE_ABANDONMENT: premise_abandonment.detect,
    IncoherenceType.CONCLUSION_DRIFT: conclusion_drift.detect,
    IncoherenceType.CONFIDENCE_INFLATION: confidence_inflation.detect,
    IncoherenceType.SCOPE_CREEP: scope_creep.detect,
    IncoherenceType.CIRCULAR_RETURN: circular_return.detect,
    IncoherenceType.CONTRADICTION: contradiction.detect,
    IncoherenceType.NUMERIC_ERROR: numeric_error.detect,
}


def analyze(
    models: TextModels,
    text: str | None = None,
    *,
    steps: Sequence[str] | None = None,
    original_question: str | None = "",
    trace_format: str = "auto",
    config: CoherenceConfig | None = None,
) -> CoherenceReport:
    """Checks a chain of reasoning, given as `text` or as `steps`. Deterministic, and makes no network call.

    Raises InputError for both inputs at once, an unknown format, or a trace past the size limits.
    """
    config = config or CoherenceConfig()
    fields = {"text": text, "steps": steps, "original_question": original_question or "", "trace_format": trace_format}
    try:
        source = TraceInput.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from error
    parsed = parse_trace(source)
    trace = Trace(parsed, clean(source.original_question), models)
    enabled = [detect for pattern, detect in _DETECTORS.items() if pattern in config.enabled_detectors]
    found = [flag for detect in enabled for flag in detect(trace)] if trace.statements else []

    least = 0.9 - 0.8 * config.sensitivity - 1e-9
    flags = [flag for flag in found if flag.confidence >= least]
    hints = [flag for flag in found if flag.confidence < least and flag.type is IncoherenceType.NUMERIC_ERROR]
    report = _report(trace, parsed, flags, hints, config)
    if config.use_llm:
        report.llm = LlmReview(applied=False, model=config.llm_model, error="only phigate.analyze calls the model")
    return report


def revise(
    models: TextModels, report: CoherenceReport, flags: list[IncoherenceFlag], question: str, config: CoherenceConfig
) -> CoherenceReport:
    """`report` with other flags, and the scores and horizon that follow from them."""
    return _report(Trace(report.steps, clean(question), models), report.steps, flags, report.hints, config)


def _report(
    trace: Trace,
    steps: list[ReasoningStep],
    flags: list[IncoherenceFlag],
    hints: list[IncoherenceFlag],
    config: CoherenceConfig,
) -> CoherenceReport:
    scores = pattern_scores([*flags, *hints], config)
    return CoherenceReport(
        steps=steps,
        flags=sorted(flags, key=lambda flag: flag.step_range),
        hints=hints,
        horizon=find_horizon(trace, steps, flags) if config.analyze_horizon and steps else None,
        overall_score=overall_score(scores, config),
        pattern_scores=scores,
    )
