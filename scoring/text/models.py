"""What the scorers need of their models. The caller loads the models and passes them in."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray


class Embeds(Protocol):
    """Anything that gives one unit vector per text."""

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]: ...
