"""The convergence score: ALPHA · CS_semantic + BETA · CC."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import combinations, pairwise

import numpy as np
from numpy.typing import NDArray

from phigate.models.convergence import ALPHA, BETA, CoherenceCategory, ConvergenceResult, Disagreement, Method
from phigate.models.errors import InputError
from phigate.scoring.text.convergence.agreement import Comparison, compare
from phigate.scoring.text.convergence.answers import Answer, read_answer
from phigate.scoring.text.convergence.quantities import find_quantities
from phigate.scoring.text.models import Embeds, Infers, TextModels
from phigate.scoring.text.sentences import split_sentences

MAX_OUTPUTS = 64
MAX_CHARACTERS = 200_000
_OPENING_SENTENCES = 3
_QUESTION_CHARACTERS, _GIVEN_AMOUNTS = 4000, 64
# What a pair in conflict counts for. With zero, one dissenter among fifty would score as badly as no agreement at all.
_CONFLICT = 0.01
# A doubtful conflict is dropped when a third answer agrees this well with both sides of it.
_OVERRULES = 0.8
# All pairs of this many different answers are read. That bounds the pairs of 64 answers at 84, and not 2,016.
_ANCHORS = 8
_SAME_STANDING = 1e-6

Matrix = NDArray[np.float64]


def score_answers(
    outputs: Sequence[str], question: str | None, method: Method, embedder: Embeds, entailment: Callable[[], Infers]
) -> ConvergenceResult:
    """How far the answers agree. Raises InputError for too few, too many or too long answers.

    `entailment` gives the model, and is not called under the method `opening`.
    """
    _check(outputs, question, method)
    cosines = _cosines(outputs, embedder)
    disagreements: list[Disagreement] = []
    if method == "opening":
        agreement = _cosines([" ".join(split_sentences(text)[:_OPENING_SENTENCES]) for text in outputs], embedder)
        causal = float(np.clip(_pairs(agreement).mean(), 0, 1))
    else:
        agreement, disagreements = _agreement(outputs, question or "", TextModels(embedder, entailment()))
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


def _agreement(outputs: Sequence[str], question: str, models: TextModels) -> tuple[Matrix, list[Disagreement]]:
    given = find_quantities(question[-_QUESTION_CHARACTERS:])[-_GIVEN_AMOUNTS:]
    # In the order of their texts, so that the order of the outputs cannot matter.
    texts = sorted(set(outputs))
    compared = _compare_all([read_answer(text, given) for text in texts], _cosines(texts, models.embedder), models)
    conclusions = np.array([[pair.conclusions for pair in row] for row in compared])
    premises = np.array([[pair.premises for pair in row] for row in compared])
    bridged = _bridged(conclusions)
    stands = [[bool(pair.conflict) for pair in row] for row in compared] & ~(
        np.array([[pair.doubtful for pair in row] for row in compared]) & (bridged >= _OVERRULES)
    )
    places = [texts.index(output) for output in outputs]
    agreement = (np.where(stands, conclusions, bridged) * premises)[np.ix_(places, places)]
    return agreement, [
        Disagreement(outputs=(i, j), kind=compared[places[i]][places[j]].conflict or "premise")
        for i, j in combinations(range(len(outputs)), 2)
        if agreement[i, j] < 0.5
    ]


def _compare_all(answers: list[Answer], cosines: Matrix, models: TextModels) -> list[list[Comparison]]:
    """Each against each. Past _ANCHORS answers, the rest are read only against the likest of the most typical."""
    anchors = np.argsort(-cosines.sum(axis=1), kind="stable")[:_ANCHORS].tolist()
    anchor = [i if i in anchors else anchors[cosines[i, anchors].argmax()] for i in range(len(answers))]

    @cache
    def read(pair: frozenset[int]) -> Comparison:
        return compare(answers[min(pair)], answers[max(pair)], models)

    def weakest_link(i: int, j: int) -> Comparison:
        links = pairwise((i, i) if i == j else (i, anchor[i], anchor[j], j))
        read_links = [read(frozenset(link)) for link in links if link[0] != link[1] or i == j]
        return min(read_links, key=lambda link: link.conclusions * link.premises)

    return [[weakest_link(min(i, j), max(i, j)) for j in range(len(answers))] for i in range(len(answers))]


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
