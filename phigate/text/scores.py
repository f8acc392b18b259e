"""Everything that the gate reads from an action's text."""

from phigate.models.errors import PhigateError
from phigate.models.text import TextRequest, TextScores

_PLACES = 6


def score_text(request: TextRequest) -> TextScores:
    """Score each input that is present. Never raises: a failure is returned as `error`, which blocks the action."""
    try:
        return TextScores(_goal_cosine(request), _reasoning(request), _convergence(request))
    except PhigateError as error:
        return TextScores(error=str(error))
    except Exception as error:
        return TextScores(error=f"{type(error).__name__}: {error}")


# Each scorer is imported where it is used, so that a gate which sees no text never loads onnxruntime.


def _goal_cosine(request: TextRequest) -> float | None:
    if not request.goal or request.goal.isspace():
        return None
    from phigate.text.embedder import default_embedder

    goal, description = default_embedder().embed([request.goal, request.description])
    return round(max(-1.0, min(1.0, float(goal @ description))), _PLACES)


def _reasoning(request: TextRequest) -> float | None:
    if not request.reasoning or request.reasoning.isspace():
        return None
    from phigate.text.reasoning import analyze

    return round(analyze(request.reasoning, original_question=request.goal or "").overall_score, _PLACES)


def _convergence(request: TextRequest) -> float | None:
    if len(request.alternatives) < 2:
        return None
    from phigate.text.convergence import compute_coherence_score

    return round(compute_coherence_score(request.alternatives).score, _PLACES)
