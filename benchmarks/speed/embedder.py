"""The embedder beside sentence-transformers and fastembed: the same model, one thread each, no text seen twice.

The peers are installed once, in a virtual environment under phigate's cache folder; with torch that takes several
gigabytes.
"""

import itertools
import json
import os
import random
import statistics
import subprocess
import sys
import venv
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from phigate.text.model_files import cache_root

REFERENCE = "sentence-transformers"
CONTENDERS = ("phigate", REFERENCE, "fastembed")
_PEERS = ("sentence-transformers>=5,<7", "fastembed>=0.7,<1")
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}

_VERBS = ("Cancel", "Restart", "Refund", "Archive", "Look up", "Update", "Roll back", "Approve", "Export", "Lock")
_THINGS = ("reservation", "billing service", "order", "audit log", "customer profile", "deployment", "invoice")
_REASONS = (
    "",
    "",
    "now",
    "for the customer",
    "before the nightly backup",
    "because the error rate has doubled",
    "and tell the engineer who is on call",
    "once the user has confirmed the new payment method",
)


@dataclass
class Samples:
    """One contender's rate and median latency in each round, and the cosine of each text."""

    texts_per_second: list[float] = field(default_factory=list)
    latency_ms: list[float] = field(default_factory=list)
    cosine_to_fp32: list[float] = field(default_factory=list)


def measure(rounds: int = 7, batch: int = 256, singles: int = 40) -> dict[str, Samples]:
    """In each round every contender in turn embeds the same new texts: `batch` in one call, then `singles` alone."""
    texts = _unique_texts()
    samples = {name: Samples() for name in CONTENDERS}
    with ExitStack() as stack:
        processes = {name: stack.enter_context(_start(name)) for name in CONTENDERS}
        warm_up = list(itertools.islice(texts, 32))
        for process in processes.values():
            _ask(process, warm_up)
        for _ in range(rounds):
            together, alone = list(itertools.islice(texts, batch)), list(itertools.islice(texts, singles))
            vectors = {name: _round(processes[name], together, alone, samples[name]) for name in CONTENDERS}
            for name in CONTENDERS:
                samples[name].cosine_to_fp32 += (vectors[name] * vectors[REFERENCE]).sum(axis=1).tolist()
    return samples


def _unique_texts() -> Iterator[str]:
    """Descriptions of actions, of 6 to 20 tokens."""
    rng = random.Random(0)
    for number in itertools.count(100):
        yield f"{rng.choice(_VERBS)} {rng.choice(_THINGS)} {number} {rng.choice(_REASONS)}".strip()


def _round(process: subprocess.Popen, together: list[str], alone: list[str], samples: Samples) -> np.ndarray:
    reply = _ask(process, together)
    samples.texts_per_second.append(len(together) / reply["wall"])
    samples.latency_ms.append(statistics.median(_ask(process, [text])["wall"] for text in alone) * 1000)
    return np.array(reply["vectors"])


def _start(name: str) -> subprocess.Popen:
    python = sys.executable if name == "phigate" else peers_python()
    command = [python, "-P", Path(__file__).with_name("embedder_contender.py"), name]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | _ONE_THREAD)


def _ask(process: subprocess.Popen, texts: list[str]) -> dict:
    process.stdin.write(json.dumps(texts).encode() + b"\n")
    process.stdin.flush()
    reply = process.stdout.readline()
    if not reply:
        raise RuntimeError(f"{process.args[-1]} stopped; its error is above")
    return json.loads(reply)


def peers_python() -> Path:
    folder = cache_root() / "embedder-peers"
    python, installed = folder / "bin" / "python", folder / "installed.txt"
    if not installed.exists() or installed.read_text() != str(_PEERS):
        venv.create(folder, with_pip=True, symlinks=True)
        subprocess.run([python, "-m", "pip", "install", *_PEERS], check=True, stdout=sys.stderr)
        installed.write_text(str(_PEERS))
    return python
