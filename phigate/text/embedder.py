"""Sentence vectors from all-MiniLM-L6-v2, on onnxruntime."""

import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray
from safetensors.numpy import load_file

from phigate.models.errors import InputError
from phigate.text.encoder_graph import INPUT, LENGTHS, build_encoder, input_tables
from phigate.text.encoder_ranges import RANGES
from phigate.text.model_files import EMBEDDING, TOKENIZER, WEIGHTS, locate_model
from phigate.text.runtime import Runtime, load_tokenizer, readable_part, shared

DIMENSIONS = 384
MAX_TOKENS = 256
_BATCH_TOKENS = 192


class Embedder:
    """Turns texts into unit vectors. Safe to share between threads; a vector depends on its own text alone.

    `model_dir`, `provider` and `threads` default to PHIGATE_MODEL_DIR, PHIGATE_ONNX_PROVIDER and PHIGATE_ONNX_THREADS,
    and then to the download cache, the CPU and one thread. The last `cache_size` distinct texts are remembered.
    """

    def __init__(
        self,
        model_dir: str | Path | None = None,
        *,
        provider: str | None = None,
        threads: int | None = None,
        cache_size: int = 4096,
    ) -> None:
        runtime = Runtime(provider, threads)
        files = locate_model(EMBEDDING, model_dir)
        weights = load_file(files[WEIGHTS])
        self._session = runtime.session(build_encoder(weights, RANGES if runtime.is_cpu else None))
        # Other providers choose their kernels by the size of a batch, which would change the results.
        self._batch_tokens = _BATCH_TOKENS if runtime.is_cpu else 1
        self._words, self._positions = input_tables(weights)
        self._tokenizer = load_tokenizer(files[TOKENIZER], MAX_TOKENS)
        self._cache: LRUCache[str, NDArray[np.float32]] = LRUCache(cache_size)
        self._lock = threading.Lock()

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """One L2-normalised row of 384 numbers per text. Only a text's first 256 tokens count."""
        if isinstance(texts, str):
            raise InputError("embed takes a list of texts, not one string")
        keys = [readable_part(text, MAX_TOKENS) for text in texts]
        with self._lock:
            found = {key: self._cache[key] for key in keys if key in self._cache}
        missing = [key for key in dict.fromkeys(keys) if key not in found]
        # Copies, so that one row in the cache does not keep its whole batch alive.
        new = dict(zip(missing, map(np.copy, self.encode([self.tokenize(key) for key in missing])), strict=True))
        if self._cache.maxsize:
            with self._lock:
                self._cache.update(new)
        found |= new
        return np.array([found[key] for key in keys], np.float32).reshape(-1, DIMENSIONS)

    def tokenize(self, text: str) -> Sequence[int]:
        """The ids of the tokens that count, between the marks for start and end."""
        ids: Sequence[int] = self._tokenizer.encode(readable_part(text, MAX_TOKENS)).ids
        return ids

    def encode(self, texts: Sequence[Sequence[int]]) -> NDArray[np.float32]:
        """The vectors of tokenized texts. Several run together, which saves reading the weights for each."""
        vectors = []
        for batch in self._batches(texts):
            lengths = np.array([len(ids) for ids in batch])
            embeddings = np.concatenate([self._words[np.array(ids)] + self._positions[: len(ids)] for ids in batch])
            (last_layer,) = self._session.run(None, {INPUT: embeddings[None], LENGTHS: lengths})
            for tokens in np.split(last_layer[0], lengths.cumsum()[:-1]):
                total = tokens.sum(axis=0)
                vectors.append(total / np.linalg.norm(total))
        return np.array(vectors, np.float32).reshape(-1, DIMENSIONS)

    def _batches(self, texts: Sequence[Sequence[int]]) -> Iterator[Sequence[Sequence[int]]]:
        start = tokens = 0
        for end, ids in enumerate(texts, 1):
            tokens += len(ids)
            if tokens >= self._batch_tokens or end == len(texts):
                yield texts[start:end]
                start, tokens = end, 0


default_embedder = shared(Embedder)
"""The process's one embedder, loaded on first use with the settings in the environment."""
