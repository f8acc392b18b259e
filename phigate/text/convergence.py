"""`phigate.compute_coherence_score`: the convergence score, with the process's own models."""

from collections.abc import Sequence

from phigate.models.convergence import ConvergenceResult, Method
from phigate.scoring.text.convergence import score_answers
from phigate.scoring.text.models import Embeds
from phigate.text.embedder import default_embedder
from phigate.text.entailment import default_entailment


def compute_coherence_score(
    outputs: Sequence[str],
    *,
    question: str | None = None,
    method: Method = "conclusions",
    embedder: Embeds | None = None,
) -> ConvergenceResult:
    """How far two or more answers to one question agree, from 0 to 1.

    `conclusions` compares what the answers conclude and take as fact. `opening` is the published approximation, which
    compares how their first three sentences sound. The `question` tells the numbers that were given from those that
    were found. Raises InputError for fewer than 2 or more than 64 answers, or one over 200,000 characters.
    """
    return score_answers(outputs, question, method, embedder or default_embedder(), default_entailment)
