"""Other sentence models of MiniLM's shape, in fp32, to compare the default with."""

import functools
from collections.abc import Sequence

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

from phigate.text.embedder import MAX_TOKENS
from phigate.text.encoder_graph import INPUT, LENGTHS, build_encoder, input_tables
from phigate.text.runtime import load_tokenizer

# Each with the prefix that it was trained to expect.
MODELS = {"sentence-transformers/all-MiniLM-L12-v2": "", "intfloat/e5-small-v2": "query: "}


class OtherEmbedder:
    def __init__(self, model: str) -> None:
        self._prefix = MODELS[model]
        weights = load_file(hf_hub_download(model, "model.safetensors"))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(build_encoder(weights), options)
        self._words, self._positions = input_tables(weights)
        self._tokenizer = load_tokenizer(hf_hub_download(model, "tokenizer.json"), MAX_TOKENS)
        self._vector = functools.cache(self._infer)

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        return np.array([self._vector(text) for text in texts])

    def _infer(self, text: str) -> np.ndarray:
        ids = self._tokenizer.encode(self._prefix + text).ids
        embeddings = self._words[ids] + self._positions[: len(ids)]
        mean = self._session.run(None, {INPUT: embeddings[None], LENGTHS: [len(ids)]})[0][0].mean(0)
        return mean / np.linalg.norm(mean)
