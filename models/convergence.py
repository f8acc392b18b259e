"""How far several answers to one question agree."""

from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, ConfigDict

ALPHA = 0.4
BETA = 0.6
THRESHOLD_REJECT = 0.30
THRESHOLD_STANDARD = 0.60
THRESHOLD_HIGH = 0.85

Method = Literal["conclusions", "opening"]
Conflict = Literal["number", "polarity", "roles", "choice", "premise", "unrelated"]


class CoherenceCategory(StrEnum):
    """The band that a convergence score falls in."""

    REJECTED = "REJECTED"
    LOW_CONFIDENCE = "LOW_CONFIDENCE"
    STANDARD = "STANDARD"
    HIGH_COHERENCE = "HIGH_COHERENCE"

    @classmethod
    def of(cls, score: float) -> "CoherenceCategory":
        if score < THRESHOLD_REJECT:
            return cls.REJECTED
        if score < THRESHOLD_STANDARD:
            return cls.LOW_CONFIDENCE
        return cls.STANDARD if score < THRESHOLD_HIGH else cls.HIGH_COHERENCE


class Disagreement(BaseModel):
    """Two answers that do not agree, by their positions from 0, and in what."""

    model_config = ConfigDict(frozen=True)

    outputs: tuple[int, int]
    kind: Conflict


class ConvergenceResult(BaseModel):
    """`score` is ALPHA · `semantic` + BETA · `causal`, each from 0 to 1.

    `outlier` is the position, from 0, of the answer that is furthest from the rest. It is None when there are only two,
    or when none stands out.
    """

    model_config = ConfigDict(frozen=True)

    score: float
    category: CoherenceCategory
    semantic: float
    causal: float
    outlier: int | None
    disagreements: tuple[Disagreement, ...] = ()
