"""Whether one sentence contradicts or implies another, by nli-deberta-v3-xsmall on onnxruntime."""

import functools
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from phigate.scoring.text.models import Inference, TextModels
from phigate.text.embedder import default_embedder
from phigate.text.entailment_graph import MAX_TOKENS, build_classifier, graph_inputs
from phigate.text.model_files import ENTAILMENT, TOKENIZER, WEIGHTS, locate_model
from phigate.text.runtime import Runtime, load_tokenizer, readable_part, shared


class Entailment:
    """Reads one pair at a time, so a result depends on its own pair alone. Safe to share between threads.

    The arguments are those of `Embedder`.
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
        files = locate_model(ENTAILMENT, model_dir)
        weights = {name.removeprefix("deberta."): value for name, value in load_file(files[WEIGHTS]).items()}
        self._session = runtime.session(build_classifier(weights, int8=runtime.is_cpu))
        # Its 128,100 rows are most of the model, and half precision loses far less than int8 products do.
        self._words = weights["embeddings.word_embeddings.weight"].astype(np.float16)
        self._tokenizer = load_tokenizer(files[TOKENIZER], MAX_TOKENS)
        self._remembered = functools.lru_cache(cache_size)(self._run)

    def infer(self, premise: str, hypothesis: str) -> Inference:
        """Only 128 tokens of the pair count. The longer text is cut first."""
        return self._remembered(readable_part(premise, MAX_TOKENS), readable_part(hypothesis, MAX_TOKENS))

    def _run(self, premise: str, hypothesis: str) -> Inference:
        # A "[SEP]" in a user's text stays text, and cannot pass for the end of the premise.
        ids = self._tokenizer.encode((premise, hypothesis), encode_special_tokens=True).ids
        (chances,) = self._session.run(None, graph_inputs(self._words[ids].astype(np.float32)))
        return Inference(*chances[0].tolist())


default_entailment = shared(Entailment)
"""The process's one entailment model, loaded on first use with the settings in the environment."""


def default_models() -> TextModels:
    return TextModels(default_embedder(), default_entailment())
