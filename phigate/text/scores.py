"""Everything that the gate reads from an action's text."""

from collections.abc import Sequence

from phigate.models.errors import PhigateError
from phigate.models.reasoning import deciding_flag
from phigate.models.text import TextRequest, TextScores

_PLACES = 6


def score_text(request: TextRequest) -> TextScores:
    """Score each input that is present. Never raises: a failure is returned as `error`, which blocks the action."""
    return score_texts([request])[0]


def score_texts(requests: Sequence[TextRequest]) -> list[TextScores]:
    """As `score_text` for each, with the same results. The calls are embedded together."""
    try:
        cosines = _goal_cosines(requests)
    except Exception as error:
        return [_failed(error) if _has_goal(request) else _with_cosine(request, None) for request in requests]
    return [_with_cosine(request, cosines.get(at)) for at, request in enumerate(requests)]


def _with_cosine(request: TextRequest, cosine: float | None) -> TextScores:
    try:
        return _reasoning(request)._replace(goal_cosine=cosine, convergence=_convergence(request))
    except Exception as error:
        return _failed(error)


def _failed(error: Exception) -> TextScores:
    return TextScores(error=str(error) if isinstance(error, PhigateError) else f"{type(error).__name__}: {error}")


def _has_goal(request: TextRequest) -> bool:
    return bool(request.goal and not request.goal.isspace())


# Each scorer is imported where it is used, so that a gate which sees no text never loads onnxruntime.


def _goal_cosines(requests: Sequence[TextRequest]) -> dict[int, float]:
    """By the place of each request that has a goal."""
    cosines = {}
    for model in {request.drift_model for request in requests if _has_goal(request)}:
        from phigate.text.drift import goal_cosines

        chosen = {at: each for at, each in enumerate(requests) if each.drift_model == model and _has_goal(each)}
        goals, calls = [each.goal or "" for each in chosen.values()], [each.description for each in chosen.values()]
        for at, cosine in zip(chosen, goal_cosines(model, goals, calls), strict=True):
            cosines[at] = round(cosine, _PLACES)
    return cosines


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
