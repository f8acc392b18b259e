"""The convergence score: ALPHA · CS_semantic + BETA · CC."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from phigate.models.convergence import ALPHA, BETA, CoherenceCategory, ConvergenceResult, Disagreement, Method
from phigate.models.errors import InputError
from phigate.scoring.text.convergence.agreement import compare
from phigate.scoring.text.convergence.answers import read_answer
from phigate.scoring.text.convergence.quantities import find_quantities
from phigate.scoring.text.models import Embeds
from phigate.scoring.text.sentences import split_sentences

MAX_OUTPUTS = 64
MAX_CHARACTERS = 200_000
_OPENING_SENTENCES = 3
_QUESTION_CHARACTERS, _GIVEN_AMOUNTS = 4000, 64
# What a pair in conflict counts for. With zero, one dissenter among fifty would score as badly as no agreement at all.
_CONFLICT = 0.01
# A doubtful conflict is dropped when a third answer agrees this well with both sides of it.
_OVERRULES = 0.9
_SAME_STANDING = 1e-6

Matrix = NDArray[np.float64]


def score_answers(outputs: Sequence[str], question: str | None, method: Method, embedder: Embeds) -> ConvergenceResult:
    """How far the answers agree. Raises InputError for too few, too many or too long answers."""
    _check(outputs, question, method)
    cosines = _cosines(outputs, embedder)
    disagreements: list[Disagreement] = []
    if method == "opening":
        agreement = _cosines([" ".join(split_sentences(text)[:_OPENING_SENTENCES]) for text in outputs], embedder)
        causal = float(np.clip(_pairs(agreement).mean(), 0, 1))
    else:
        agreement, disagreements = _agreement(outputs, question or "", embedder)
        causal = _geometric_mean(np.maximum(_pairs(agreement), _CONFLICT))
    semantic = _geometric_mean(np.clip(_pairs(cosines), 0, 1))
    score = round(ALPHA * semantic + BETA * causal, 6)
    return ConvergenceResult(
        score=score,
        category=CoherenceCategory.of(score),
        semantic=round(semantic, 6),
        causal=round(causal, 6),
        outlier=_outlier(agreement, cosines),
        disagreements=tuple(disagreements),
    )


def _check(outputs: Sequence[str], question: str | None, method: str) -> None:
    if not isinstance(question, str | None):
        raise InputError("question must be a text")
    if method not in ("conclusions", "opening"):
        raise InputError(f"method must be 'conclusions' or 'opening', not {method!r}")
    if not isinstance(outputs, Sequence) or isinstance(outputs, str) or not all(isinstance(o, str) for o in outputs):
        raise InputError("outputs must be a list of texts")
    if not 2 <= len(outputs) <= MAX_OUTPUTS:
        raise InputError(f"outputs must hold from 2 to {MAX_OUTPUTS} answers, not {len(outputs)}")
    if any(len(output) > MAX_CHARACTERS for output in outputs):
        raise InputError(f"an answer in outputs is over the limit of {MAX_CHARACTERS:,} characters")


def _cosines(texts: Sequence[str], embedder: Embeds) -> Matrix:
    vectors = embedder.embed(texts).astype(np.float64)
    return vectors @ vectors.T


def _pairs(matrix: Matrix) -> Matrix:
    return matrix[np.triu_indices(len(matrix), 1)]


def _geometric_mean(values: Matrix) -> float:
    return float(np.exp(np.log(values).mean())) if values.min() > 0 else 0.0


def _agreement(outputs: Sequence[str], question: str, embedder: Embeds) -> tuple[Matrix, list[Disagreement]]:
    given = find_quantities(question[-_QUESTION_CHARACTERS:])[-_GIVEN_AMOUNTS:]
    answers = [read_answer(output, given) for output in outputs]
    conclusions, premises = np.eye(len(outputs)), np.ones((len(outputs), len(outputs)))
    compared = {}
    for i, j in combinations(range(len(outputs)), 2):
        # In the order of their texts, so that the order of the outputs cannot matter.
        first, second = sorted((i, j), key=outputs.__getitem__)
        pair = compared[i, j] = compare(answers[first], answers[second], embedder)
        conclusions[i, j] = conclusions[j, i] = pair.conclusions
        premises[i, j] = premises[j, i] = pair.premises
    agreement = _bridged(conclusions) * premises
    for (i, j), pair in compared.items():
        if pair.conflict and not (pair.doubtful and agreement[i, j] >= _OVERRULES):
            agreement[i, j] = agreement[j, i] = pair.conclusions * pair.premises
    return agreement, [
        Disagreement(outputs=(i, j), kind=pair.conflict or "unrelated")
        for (i, j), pair in compared.items()
        if agreement[i, j] < 0.5
    ]


def _bridged(agreement: Matrix) -> Matrix:
    """Two conclusions with few words in common still agree if both agree with a third."""
    bridged: Matrix = np.minimum(agreement[:, :, None], agreement[None, :, :]).max(axis=1)
    return bridged


def _outlier(agreement: Matrix, cosines: Matrix) -> int | None:
    """The answer that agrees least with the rest; among equals, the one that sounds least like them."""
    if len(agreement) == 2:
        return None
    standing = agreement.sum(axis=1) + cosines.sum(axis=1) / 1000
    return int(standing.argmin()) if np.ptp(standing) > _SAME_STANDING else None
