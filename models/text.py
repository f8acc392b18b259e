"""The text of an action, and what the text scorers made of it.

Inference is slow, so it happens outside the core step: the core names the text, and takes the scores as an input.
"""

from typing import Literal, NamedTuple, Protocol

DriftModel = Literal["encoder", "static"]


class TextRequest(NamedTuple):
    """The text to score for one action. `goal` is its session's, and `description` what the action does."""

    goal: str | None
    description: str
    reasoning: str | None = None
    alternatives: tuple[str, ...] = ()
    drift_model: DriftModel = "encoder"


class TextScores(NamedTuple):
    """Each score is None where its input was absent. With an `error`, the action cannot be scored and is blocked.

    `flaw` describes the critical flag that makes the reasoning incoherent, if there is one.
    """

    goal_cosine: float | None = None
    reasoning: float | None = None
    convergence: float | None = None
    error: str | None = None
    flaw: str | None = None
    flaw_confidence: float = 0.0


class TextScorer(Protocol):
    """What a worker is handed to score text with."""

    def expect(self, request: TextRequest) -> None:
        """Says that `score` will probably be asked for this, so that the work can start."""

    async def score(self, request: TextRequest) -> TextScores:
        """Never raises: scores with an `error` block the action."""
