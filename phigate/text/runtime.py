"""How a model runs: onnxruntime's settings, its tokenizer, and one shared copy for each process."""

import functools
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import onnxruntime
from tokenizers import Tokenizer, Truncation

from phigate.models.errors import InputError

_Model = TypeVar("_Model")
_CPU = "CPUExecutionProvider"


class Runtime:
    """`provider` and `threads` default to PHIGATE_ONNX_PROVIDER and PHIGATE_ONNX_THREADS, else the CPU and 1."""

    def __init__(self, provider: str | None = None, threads: int | None = None) -> None:
        self._provider = _provider(provider)
        self._threads = _threads(threads)

    @property
    def is_cpu(self) -> bool:
        """Only the CPU provider has the int8 kernels."""
        return self._provider == _CPU

    def session(self, graph: bytes) -> Any:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self._threads
        # Idle threads would otherwise spin on cores that the worker needs.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # The graph is fused already. The one fusion left, SkipLayerNormalization, is slower than its two parts.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        # A memory plan is made for each length of text, and does not repay its lookup.
        options.enable_mem_pattern = False
        return onnxruntime.InferenceSession(graph, options, providers=[self._provider])


def load_tokenizer(path: str | Path, max_tokens: int) -> Any:
    """The tokenizer in a file, set to pad nothing and to cut at `max_tokens`."""
    tokenizer = Tokenizer.from_file(path)
    tokenizer.padding = None
    tokenizer.truncation = Truncation(max_tokens)
    return tokenizer.compile()


def readable_part(text: str, max_tokens: int) -> str:
    """More of `text` than its first `max_tokens` take up. That bounds the tokenizer's time and a cache key's size."""
    # JSON can carry lone surrogates, which the tokenizer refuses.
    return " ".join(text.split(maxsplit=max_tokens))[: 16 * max_tokens].encode(errors="ignore").decode()


def shared(load: Callable[[], _Model]) -> Callable[[], _Model]:
    """A function that loads the model at its first call, and returns that copy to every thread from then on."""
    lock, load_once = threading.Lock(), functools.cache(load)

    def model() -> _Model:
        with lock:
            return load_once()

    return model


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
