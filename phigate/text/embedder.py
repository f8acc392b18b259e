"""Sentence vectors from all-MiniLM-L6-v2, on onnxruntime."""

import functools
import os
import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from safetensors.numpy import load_file
from tokenizers import Tokenizer, Truncation

from phigate.models.errors import InputError
from phigate.text.encoder_graph import INPUT, build_encoder, input_tables
from phigate.text.encoder_ranges import RANGES
from phigate.text.model_files import EMBEDDING, TOKENIZER, WEIGHTS, locate_model

DIMENSIONS = 384
MAX_TOKENS = 256
# Far more than MAX_TOKENS of any real text. It bounds the tokenizer's time and the size of a cache key.
_MAX_CHARACTERS = 16 * MAX_TOKENS
_BATCH_TOKENS = 256
_CPU = "CPUExecutionProvider"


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
        provider = _provider(provider)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = _threads(threads)
        # Idle threads would otherwise spin on cores that the worker needs.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # The graph is fused already. The one fusion left, SkipLayerNormalization, is slower than its two parts.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        # A memory plan is made for each length of text, and does not repay its lookup.
        options.enable_mem_pattern = False

        files = locate_model(EMBEDDING, model_dir)
        weights = load_file(files[WEIGHTS])
        # Only the CPU provider has the int8 kernels.
        graph = build_encoder(weights, RANGES if provider == _CPU else None)
        # Other providers choose their kernels by the size of a batch, which would change the results.
        self._batch_tokens = _BATCH_TOKENS if provider == _CPU else 1
        self._session = onnxruntime.InferenceSession(graph, options, providers=[provider])
        self._words, self._positions = input_tables(weights)
        self._tokenizer = load_tokenizer(files[TOKENIZER])
        self._cache: OrderedDict[str, NDArray[np.float32]] = OrderedDict()
        self._cache_size = cache_size
        self._lock = threading.Lock()

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """One L2-normalised row of 384 numbers per text. Only a text's first 256 tokens count."""
        if isinstance(texts, str):
            raise InputError("embed takes a list of texts, not one string")
        keys = [" ".join(text.split(maxsplit=MAX_TOKENS))[:_MAX_CHARACTERS] for text in texts]
        with self._lock:
            found = {key: self._cache[key] for key in keys if key in self._cache}
        found.update(self._infer([key for key in dict.fromkeys(keys) if key not in found]))
        with self._lock:
            for key, vector in found.items():
                self._cache[key] = vector
                self._cache.move_to_end(key)
            while len(self._cache) > self._cache_size:
                self._cache.popitem(last=False)
        return np.array([found[key] for key in keys], np.float32).reshape(-1, DIMENSIONS)

    def _infer(self, texts: list[str]) -> Iterator[tuple[str, NDArray[np.float32]]]:
        """Texts of one length run together, which saves reading the weights for each."""
        by_length: dict[int, dict[str, Sequence[int]]] = {}
        for text in texts:
            # JSON can carry lone surrogates, which the tokenizer refuses.
            ids = self._tokenizer.encode(text.encode(errors="ignore").decode()).ids
            by_length.setdefault(len(ids), {})[text] = ids
        for length, alike in by_length.items():
            names, size = list(alike), max(1, self._batch_tokens // length)
            for batch in (names[start : start + size] for start in range(0, len(names), size)):
                embeddings = self._words[np.array([alike[text] for text in batch])] + self._positions[:length]
                for text, tokens in zip(batch, self._session.run(None, {INPUT: embeddings})[0], strict=True):
                    total = tokens.sum(axis=0)
                    yield text, total / np.linalg.norm(total)


def load_tokenizer(path: str | Path) -> Any:
    """The tokenizer in a file, set to pad nothing and to cut at MAX_TOKENS."""
    tokenizer = Tokenizer.from_file(path)
    tokenizer.padding = None
    tokenizer.truncation = Truncation(MAX_TOKENS)
    return tokenizer.compile()


def _provider(name: str | None) -> str:
    name = name or os.environ.get("PHIGATE_ONNX_PROVIDER") or _CPU
    available: list[str] = onnxruntime.get_available_providers()
    for provider in available:
        if name.strip().lower() in (provider.lower(), provider.lower().removesuffix("executionprovider")):
            return provider
    raise InputError(f"PHIGATE_ONNX_PROVIDER: this onnxruntime has no {name!r}; it has {', '.join(available)}")


def _threads(count: int | None) -> int:
    setting = (os.environ.get("PHIGATE_ONNX_THREADS") or "1") if count is None else str(count)
    if not setting.strip().isdecimal() or int(setting) < 1:
        raise InputError(f"PHIGATE_ONNX_THREADS must be a whole number from 1, not {setting!r}")
    return int(setting)


_loading = threading.Lock()
_shared = functools.cache(Embedder)


def default_embedder() -> Embedder:
    """The process's one embedder, loaded on first use with the settings in the environment."""
    with _loading:
        return _shared()
