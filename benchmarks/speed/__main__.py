"""python -m benchmarks.speed: every row of docs/performance.md beside its peer, with ratios, spread and a plot.

Contenders take turns within each round, so a ratio compares runs that were seconds apart.
"""

import os
import platform
import statistics
import tempfile
from pathlib import Path

import click

from benchmarks.speed import embedder, guarded, in_process, latency, scale, throughput
from benchmarks.speed.rig import RELEASE
from benchmarks.speed.rows import Row, plot, table
from phigate.streams.broker import LocalBroker


def on_a_new_broker(measure, *arguments):
    """The samples of each contender, in their order."""
    with tempfile.TemporaryDirectory() as folder, LocalBroker(Path(folder, "kafka")) as broker:
        return list(measure(broker, Path(folder), *arguments).values())


def guarded_rows(rounds, data):
    goal, old_goal, one, old_one, static, plain, old_plain, bare = on_a_new_broker(guarded.measure, data, rounds)
    yield Row("Guarded calls/s with a goal", goal.rate, RELEASE, old_goal.rate, at_least=3)
    yield Row("Guarded calls/s with a goal", goal.rate, "the bare embedder", bare.rate, at_least=0.7)
    yield Row("The same in one world", one.rate, RELEASE, old_one.rate)
    yield Row("Guarded calls/s with driftModel: static", static.rate, RELEASE, old_goal.rate, at_least=3)
    yield Row("Guarded calls/s with no text", plain.rate, RELEASE, old_plain.rate, at_least=1.4)
    yield Row("CPU µs per call with a goal", goal.cpu, "no text", plain.cpu)
    yield Row("CPU µs per call with driftModel: static", static.cpu, "no text", plain.cpu)


def goal_latency_rows(rounds, data):
    peer, *gates = on_a_new_broker(latency.measure_with_goals, data, rounds)
    for name, gate in zip(("a goal", "driftModel: static"), gates, strict=True):
        for label, most in (("p50", 1.5), ("p99", 2.5)):
            measure = f"Action to decision with {name}, {label} ms"
            yield Row(measure, gate[label], "echo and one embedding", peer[label], at_most=most)


def throughput_rows(rounds):
    faust, one, two = on_a_new_broker(throughput.measure, rounds)
    yield Row("Worker, events/s", one["rate"], "plain Faust agent", faust["rate"], at_least=6)
    yield Row("Two workers, events/s", two["rate"], "one worker", one["rate"], at_least=1.7)
    yield Row("Two workers, CPU µs per event", two["cpu"], "one worker", one["cpu"])


def latency_rows(rounds):
    echo, worker, with_text = on_a_new_broker(latency.measure, rounds)
    yield Row("Action to decision, p50 ms", worker["p50"], "aiokafka echo", echo["p50"], at_most=2)
    yield Row("Action to decision, p99 ms", worker["p99"], "aiokafka echo", echo["p99"], at_most=3)
    yield Row("p99 ms beside long reasoning", with_text["p99"], "no text", worker["p99"], at_most=2)


def in_process_rows(rounds):
    for way, (ours, theirs) in in_process.measure(rounds).items():
        yield Row(f"In-process decision, {way}, µs", ours, "cedarpy", theirs, at_most=1)


def scale_rows(rounds):
    costs, memory, per_event = scale.measure(rounds)
    small, large = (costs[name] for name in scale.WORLDS)
    yield Row("µs per event at 1,000,000 claims", large, "1,000 claims", small, at_most=1.5)
    for attributes, size in memory.items():
        yield Row(f"Bytes per claim, {attributes} to an entity", [size], "1 KB", [1024], at_most=1)
    yield Row("Bytes per event, while its id is kept", [per_event], "1 KB", [1024])


def embedder_rows(rounds):
    samples = embedder.measure(rounds)
    ours = samples.pop("phigate")
    for (peer, theirs), lead in zip(samples.items(), (5, 2), strict=True):
        yield Row("Embedder, texts/s", ours.texts_per_second, peer, theirs.texts_per_second, at_least=lead)
        yield Row("Embedder, one text, ms", ours.latency_ms, peer, theirs.latency_ms, at_most=1 / lead)
    yield Row("Embedder, mean cosine", [statistics.mean(ours.cosine_to_fp32)], "fp32", [1], at_least=0.99)


ON_REAL_CALLS = {"guarded": guarded_rows, "goal-latency": goal_latency_rows}
PARTS = {
    **ON_REAL_CALLS,
    "throughput": throughput_rows,
    "latency": latency_rows,
    "in-process": in_process_rows,
    "scale": scale_rows,
    "embedder": embedder_rows,
}


@click.command(context_settings={"show_default": True})
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--data", type=click.Path(exists=True, file_okay=False, path_type=Path), help="The recorded runs.")
@click.option("--rounds", default=5, type=click.IntRange(1))
@click.option("--plot", "image", default="build/speed.png", type=click.Path(path_type=Path))
def main(parts, data, rounds, image):
    """Measure PARTS, or all that can be: guarded and goal-latency need --data. Keep the machine otherwise idle."""
    if data is None and ON_REAL_CALLS.keys() & set(parts):
        raise click.UsageError("these parts need --data, a folder with the runs of benchmarks.honest_work")
    rows = []
    for name in parts or [name for name in PARTS if data or name not in ON_REAL_CALLS]:
        click.echo(f"measuring {name}", err=True)
        rows += PARTS[name](rounds, data) if name in ON_REAL_CALLS else PARTS[name](rounds)
    click.echo(table(rows))
    click.echo(f"\nMedians and ranges of {rounds} rounds. {os.cpu_count()} cores, Python {platform.python_version()}.")
    image.parent.mkdir(parents=True, exist_ok=True)
    plot(rows, image)
    click.echo(f"The plot is {image}.")


if __name__ == "__main__":
    main()
