"""Guarded calls a second from a backlog, beside the last release and beside the bare embedder."""

import time
from typing import NamedTuple

from benchmarks.speed.calls import GuardedCalls
from benchmarks.speed.rig import Workers
from benchmarks.speed.throughput import drain
from benchmarks.speed.workload import encoded
from phigate.text.embedder import Embedder

# So many calls take each contender some seconds.
TRAFFIC = {
    "goals": {"count": 2_500},
    "one world": {"count": 2_500, "worlds": 1},
    "more goals": {"count": 20_000},
    "no text": {"count": 40_000, "goals": False},
}
CONTENDERS = {
    "with a goal": ("goals", Workers()),
    "release with a goal": ("goals", Workers(release=True)),
    "one world": ("one world", Workers()),
    "release in one world": ("one world", Workers(release=True)),
    "static model": ("more goals", Workers(settings={"driftModel": "static"})),
    "no text": ("no text", Workers()),
    "release with no text": ("no text", Workers(release=True)),
}


class Figures(NamedTuple):
    """For each round: calls a second, and CPU microseconds per call in the worker and its text processes."""

    rate: list[float]
    cpu: list[float]


def measure(broker, folder, data, rounds=5, traffic=TRAFFIC):
    """By contender. The bare embedder gets the texts of "with a goal", all in one call, on one thread."""
    made = {name: GuardedCalls(data, **settings) for name, settings in traffic.items()}
    logs = {name: (encoded(calls.setup), encoded(calls.events)) for name, calls in made.items()}
    counts, texts = {name: len(calls.calls) for name, calls in made.items()}, made.pop("goals").texts
    embedder = Embedder(provider="cpu", threads=1, cache_size=0)
    samples = {name: Figures([], []) for name in (*CONTENDERS, "bare embedder")}
    for _ in range(rounds):
        started = time.perf_counter()
        embedder.embed(texts)
        samples["bare embedder"].rate.append(counts["goals"] / (time.perf_counter() - started))
        for name, (kind, workers) in CONTENDERS.items():
            rate, cpu = drain(workers, broker, folder, *logs[kind], counts[kind])
            samples[name].rate.append(rate)
            samples[name].cpu.append(cpu)
    return samples
