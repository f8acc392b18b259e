"""Model convergence: whether several answers to one question agree.

Sentence vectors see an answer's topic and little else, so each answer is also read: `answers` finds its conclusion,
`statements` and `quantities` turn sentences into terms and amounts, and `polarity`, `roles` and `choices` look for the
ways in which two can conflict. `agreement` judges one pair of answers, and `score` the whole set.
"""

from phigate.scoring.text.convergence.score import score_answers

__all__ = ["score_answers"]
