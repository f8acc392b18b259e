"""What the scorers need of their models. The caller loads the models and passes them in."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray


class Embeds(Protocol):
    """Anything that gives one unit vector per text."""

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]: ...


class Inference(NamedTuple):
    """The chances that a premise rules a hypothesis out, implies it, or does neither. They add up to 1."""

    contradiction: float
    entailment: float
    neutral: float


class Infers(Protocol):
    """A model of natural language inference."""

    def infer(self, premise: str, hypothesis: str) -> Inference: ...


class TextModels(NamedTuple):
    """The embedder is quick and sees topics. It picks the few pairs that the slower entailment model then reads."""

    embedder: Embeds
    entailment: Infers
