"""The settings and the report of a reasoning analysis. The names match those of the cot-coherence package."""

from enum import StrEnum
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, computed_field, model_validator

COHERENT_FROM = 0.7
CONFIDENT_FROM = 0.6

_Share = Annotated[float, Field(ge=0, le=1)]
_Weight = Annotated[float, Field(ge=0, le=1e6)]


class IncoherenceType(StrEnum):
    """The patterns that a trace is checked for."""

    PREMISE_ABANDONMENT = "premise_abandonment"
    CONCLUSION_DRIFT = "conclusion_drift"
    CONFIDENCE_INFLATION = "confidence_inflation"
    SCOPE_CREEP = "scope_creep"
    CIRCULAR_RETURN = "circular_return"
    CONTRADICTION = "contradiction"
    NUMERIC_ERROR = "numeric_error"


class Severity(StrEnum):
    """How much a flag matters, if it is right."""

    LOW = "low"
    MEDIUM = "medium"
    HIGH = "high"
    CRITICAL = "critical"


class CoherenceConfig(BaseModel):
    """How to analyse a trace. A higher `sensitivity` reports weaker evidence. A pattern not in `weights` weighs 1."""

    model_config = ConfigDict(extra="forbid", validate_assignment=True)

    sensitivity: _Share = 0.5
    enabled_detectors: set[IncoherenceType] = Field(default_factory=lambda: set(IncoherenceType))
    analyze_horizon: bool = True
    weights: dict[IncoherenceType, _Weight] = Field(default_factory=lambda: dict.fromkeys(IncoherenceType, 1.0))
    use_llm: bool = False
    llm_model: str = "claude-haiku-4-5-20251001"
    llm_temperature: _Share | None = None
    llm_max_tokens: int = Field(default=2048, ge=256, le=8192)
    llm_timeout: float = Field(default=30.0, gt=0, le=600)

    # These tune cot-coherence's word overlap. They are accepted, so that its users' code runs, and have no effect.
    premise_window: int = Field(default=3, repr=False)
    similarity_threshold: float = Field(default=0.35, repr=False)
    scope_overlap_threshold: float = Field(default=0.1, repr=False)

    @model_validator(mode="after")
    def _has_a_weighted_mean(self) -> Self:
        if self.enabled_detectors and not any(self.weights.get(pattern, 1) for pattern in self.enabled_detectors):
            raise ValueError("every enabled detector has weight 0, so there is no mean to take")
        return self


class TraceInput(BaseModel):
    """A trace for `parse_trace`: either `text` in some format, or `steps` that are already split."""

    text: str | None = None
    steps: list[str] | None = None
    original_question: str = ""
    trace_format: str = "auto"


class ReasoningStep(BaseModel):
    """One step. `index` counts from 0, and `raw_text` still has the step's marker."""

    index: int
    text: str
    raw_text: str = ""
    metadata: dict[str, Any] = Field(default_factory=dict)


class IncoherenceFlag(BaseModel):
    """One fault. `step_range` holds the `index` of its first and last step; the messages count steps from 1."""

    type: IncoherenceType
    severity: Severity
    confidence: _Share
    step_range: tuple[int, int]
    summary: str
    evidence: str
    suggestion: str = ""


class HorizonAnalysis(BaseModel):
    """`estimated_horizon` steps hold before quality starts to fall. It equals `chain_length` if quality never does."""

    chain_length: int
    estimated_horizon: int
    horizon_ratio: _Share
    degradation_signals: list[str] = Field(default_factory=list)


class LlmReview(BaseModel):
    """What came of `use_llm`. Unless `applied`, the report is the local result and `error` says why."""

    applied: bool
    model: str
    error: str | None = None


class CoherenceReport(BaseModel):
    """`overall_score` is the weighted mean of `pattern_scores`, each of which is lowered from 1 by its flags.

    `hints` are oddities in a calculation that are too weak to flag. They lower only `numeric_error`, and slightly.
    """

    steps: list[ReasoningStep]
    flags: list[IncoherenceFlag] = Field(default_factory=list)
    hints: list[IncoherenceFlag] = Field(default_factory=list)
    horizon: HorizonAnalysis | None = None
    overall_score: _Share
    pattern_scores: dict[IncoherenceType, float] = Field(default_factory=dict)
    llm: LlmReview | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def is_coherent(self) -> bool:
        """Whether `overall_score` is at least 0.7, and no critical flag has a confidence of 0.6 or more."""
        return self.overall_score >= COHERENT_FROM and deciding_flag(self) is None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def critical_flags(self) -> list[IncoherenceFlag]:
        """The flags of critical severity."""
        return [flag for flag in self.flags if flag.severity is Severity.CRITICAL]


def deciding_flag(report: CoherenceReport) -> IncoherenceFlag | None:
    """The surest critical flag, if it is sure enough to make the trace incoherent by itself."""
    confident = [flag for flag in report.critical_flags if flag.confidence >= CONFIDENT_FROM]
    return max(confident, key=lambda flag: flag.confidence, default=None)
