"""Everything that the gate reads from an action's text."""

from phigate.models.errors import PhigateError
from phigate.models.reasoning import deciding_flag
from phigate.models.text import TextRequest, TextScores

_PLACES = 6


def score_text(request: TextRequest) -> TextScores:
    """Score each input that is present. Never raises: a failure is returned as `error`, which blocks the action."""
    try:
        return _reasoning(request)._replace(goal_cosine=_goal_cosine(request), convergence=_convergence(request))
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


def _reasoning(request: TextRequest) -> TextScores:
    if not request.reasoning or request.reasoning.isspace():
        return TextScores()
    from phigate.text.reasoning import analyze

    report = analyze(request.reasoning, original_question=request.goal or "")
    scores = TextScores(reasoning=round(report.overall_score, _PLACES))
    if flag := deciding_flag(report):
        # The evidence stays out, because a decision is read by more people than the reasoning is.
        first, last = (index + 1 for index in flag.step_range)
        place = f"step {last}" if first == last else f"steps {first} to {last}"
        return scores._replace(flaw=f"{flag.type.replace('_', ' ')} in {place}", flaw_confidence=flag.confidence)
    return scores


def _convergence(request: TextRequest) -> float | None:
    if len(request.alternatives) < 2:
        return None
    from phigate.text.convergence import compute_coherence_score

    return round(compute_coherence_score(request.alternatives).score, _PLACES)
