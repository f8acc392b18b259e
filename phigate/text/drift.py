"""How close each call is to its session's goal."""

import hashlib
import json
import threading
from collections.abc import Sequence

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from phigate.models.text import DriftModel
from phigate.text.embedder import DIMENSIONS, Embedder, default_embedder
from phigate.text.model_files import EMBEDDING, TOKENIZER, locate_model
from phigate.text.runtime import shared

# Goals have a cache of their own, where a stream of calls cannot push them out. Full, it takes about 55 MB.
KEPT_GOALS = 32_768
# Taken off the static model's cosine, so that the encoder's thresholds serve. It is fitted on recorded runs.
STATIC_OFFSET = 0.09
# BERT's vocabulary lists single characters, and then words from the most common down.
_FIRST_WORD = 1_996
_SAMPLED_WORDS, _COMMON_DIRECTIONS = 500, 3

_goals: LRUCache[tuple[DriftModel, bytes], NDArray[np.float32]] = LRUCache(KEPT_GOALS)
_goals_lock = threading.Lock()


class StaticEmbedder:
    """A text's vector is a weighted sum of its words' vectors, whatever their order. Safe to share between threads.

    The encoder makes a word's vector once, from the word alone. Rarer words weigh more. The mean of all words, and
    the few directions in which they differ most, tell nothing of a topic and are taken out.
    """

    def __init__(self, encoder: Embedder) -> None:
        self._encoder = encoder
        vocabulary: dict[str, int] = json.loads(locate_model(EMBEDDING)[TOKENIZER].read_bytes())["model"]["vocab"]
        words = np.array(sorted(at for word, at in vocabulary.items() if at >= _FIRST_WORD and word[-1].isalpha()))
        self._weights = np.zeros(len(vocabulary), np.float32)
        self._weights[words] = np.log(words - _FIRST_WORD + 6)
        self._start, _, self._end = encoder.tokenize("a")
        # By Zipf's law, this samples words about as often as texts use them.
        sample = self._alone(words[np.unique(np.geomspace(20, len(words) - 1, _SAMPLED_WORDS).astype(int))])
        centre = sample.mean(axis=0)
        spread = np.linalg.svd(sample - centre, full_matrices=False)[2][:_COMMON_DIRECTIONS]
        self._common = np.linalg.qr(np.vstack([centre, spread]).T)[0].T
        self._vectors = np.zeros((len(vocabulary), DIMENSIONS), np.float32)
        self._is_known = self._weights == 0

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """One row for each text, of unit length. A text with no word has a row of zeros."""
        tokens = [sorted(set(self._encoder.tokenize(text))) for text in texts]
        used = np.array(list(set().union(*tokens)), int)
        if len(new := used[~self._is_known[used]]):
            # Row by row, since a matrix product's rounding would depend on which words are new together.
            for word, vector in zip(new, self._alone(new), strict=True):
                self._vectors[word] = (vector - self._common @ vector @ self._common) * self._weights[word]
            self._is_known[new] = True
        sums = np.array([self._vectors[ids].sum(axis=0) for ids in tokens], np.float32).reshape(-1, DIMENSIONS)
        sums /= np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), np.float32(1e-9))
        return sums

    def _alone(self, words: NDArray[np.int_]) -> NDArray[np.float32]:
        return self._encoder.encode([(self._start, word, self._end) for word in words.tolist()])


default_static_embedder = shared(lambda: StaticEmbedder(default_embedder()))


def goal_cosines(model: DriftModel, goals: Sequence[str], calls: Sequence[str]) -> list[float]:
    """The cosine between each goal and its call. The encoder takes a pair that the static model cannot read."""
    embedder = default_embedder() if model == "encoder" else default_static_embedder()
    keys = {goal: (model, hashlib.sha256(goal.encode(errors="ignore")).digest()) for goal in set(goals)}
    with _goals_lock:
        known = {goal: _goals[key] for goal, key in keys.items() if key in _goals}
    new = [goal for goal in keys if goal not in known]
    vectors = embedder.embed([*calls, *new])
    with _goals_lock:
        for goal, vector in zip(new, vectors[len(calls) :], strict=True):
            known[goal] = _goals[keys[goal]] = vector.copy()
    offset = STATIC_OFFSET if model == "static" else 0.0
    cosines = [max(-1.0, min(1.0, float(known[goal] @ vectors[at]) - offset)) for at, goal in enumerate(goals)]
    if model == "static" and (
        unread := [at for at, goal in enumerate(goals) if not (known[goal].any() and vectors[at].any())]
    ):
        encoded = goal_cosines("encoder", [goals[at] for at in unread], [calls[at] for at in unread])
        for at, cosine in zip(unread, encoded, strict=True):
            cosines[at] = cosine
    return cosines
