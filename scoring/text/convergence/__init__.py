"""Model convergence: whether several answers to one question agree.

Sentence vectors see an answer's topic and little else, so each answer is also read: `answers` finds its conclusion,
and `quantities` and `wording` find the differences that code sees best. `agreement` judges one pair of answers with
these and the entailment model, and `score` the whole set.
"""

from phigate.scoring.text.convergence.score import score_answers

__all__ = ["score_answers"]
