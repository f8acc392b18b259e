"""Sentence vectors from all-MiniLM-L6-v2, on onnxruntime."""

import functools
import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from safetensors.numpy import load_file
from tokenizers import Tokenizer, Truncation

from phigate.models.errors import InputError
from phigate.scoring.text.encoder_graph import INPUT, build_encoder
from phigate.scoring.text.model_files import TOKENIZER, WEIGHTS, locate_model

DIMENSIONS = 384
MAX_TOKENS = 256
# Far more than MAX_TOKENS of any real text. It bounds the tokenizer's time and the size of a cache key.
_MAX_CHARACTERS = 16 * MAX_TOKENS
_CPU = "CPUExecutionProvider"


class Embeds(Protocol):
    """Anything that gives one unit vector per text."""

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]: ...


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

        folder = locate_model(model_dir)
        weights = load_file(folder / WEIGHTS)
        # Only the CPU provider has the int8 kernels.
        graph = build_encoder(weights, quantised=provider == _CPU)
        self._session = onnxruntime.InferenceSession(graph, options, providers=[provider])
        self._words = weights["embeddings.word_embeddings.weight"]
        self._positions = (
            weights["embeddings.position_embeddings.weight"] + weights["embeddings.token_type_embeddings.weight"][0]
        )
        tokenizer = Tokenizer.from_file(folder / TOKENIZER)
        tokenizer.padding = None
        tokenizer.truncation = Truncation(MAX_TOKENS)
        self._tokenizer = tokenizer.compile()
        self._vector = functools.lru_cache(cache_size)(self._infer)

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """One L2-normalised row of 384 numbers per text. Only a text's first 256 tokens count."""
        if isinstance(texts, str):
            raise InputError("embed takes a list of texts, not one string")
        vectors = np.empty((len(texts), DIMENSIONS), np.float32)
        for row, text in enumerate(texts):
            vectors[row] = self._vector(" ".join(text.split(maxsplit=MAX_TOKENS))[:_MAX_CHARACTERS])
        return vectors

    def _infer(self, text: str) -> NDArray[np.float32]:
        # JSON can carry lone surrogates, which the tokenizer refuses.
        ids = self._tokenizer.encode(text.encode(errors="ignore").decode()).ids
        embeddings = self._words[ids] + self._positions[: len(ids)]
        mean: NDArray[np.float32] = self._session.run(None, {INPUT: embeddings[None]})[0][0]
        return mean / np.linalg.norm(mean)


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
