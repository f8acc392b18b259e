"""One embedder in a process of its own, on one thread. Each contender runs this file with its own Python.

It reads a JSON list of texts per line, and answers each with a line of timings and vectors.
"""

import json
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

Embed = Callable[[Sequence[str]], Any]


def load_phigate() -> Embed:
    from phigate.text.embedder import Embedder

    return Embedder(provider="cpu", threads=1, cache_size=0).embed


def load_sentence_transformers() -> Embed:
    import torch
    from sentence_transformers import SentenceTransformer

    torch.set_num_threads(1)
    return SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu").encode


def load_fastembed() -> Embed:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    # The fp32 export of the same weights.
    name = "Xenova/all-MiniLM-L6-v2"
    TextEmbedding.add_custom_model(name, PoolingType.MEAN, normalization=True, sources=ModelSource(hf=name), dim=384)
    model = TextEmbedding(name, threads=1)
    # The export's tokenizer pads every text to 128 tokens, which would be unfair to it.
    model.model.tokenizer.enable_padding()
    return lambda texts: list(model.embed(texts, batch_size=32))


LOADERS = {"phigate": load_phigate, "sentence-transformers": load_sentence_transformers, "fastembed": load_fastembed}


def serve(embed: Embed) -> None:
    for line in sys.stdin:
        texts = json.loads(line)
        started = time.perf_counter()
        vectors = embed(texts)
        seconds = time.perf_counter() - started
        print(json.dumps({"wall": seconds, "vectors": [vector.tolist() for vector in vectors]}), flush=True)


if __name__ == "__main__":
    serve(LOADERS[sys.argv[1]]())
