"""python -m benchmarks.faults: the fault run of docs/guarantees.md. Exits 1 if a guarantee was broken."""

import dataclasses
import logging
import random
import tempfile
import time
from collections import Counter
from pathlib import Path

import click
from tqdm import tqdm

from benchmarks.faults import harness
from benchmarks.faults.unprotected import PROTECTIONS
from phigate.streams.broker import LocalBroker
from phigate.streams.kafka import Connection


@click.command(context_settings={"show_default": True})
@click.option("--events", default=100_000)
@click.option("--worlds", default=100)
@click.option("--workers", default=3, type=click.IntRange(2))
@click.option("--faults", default=30, type=click.IntRange(1))
@click.option("--seed", default=1)
@click.option("--without", type=click.Choice(list(PROTECTIONS)), help="Take a protection out of the workers.")
@click.option("--keep", type=click.Path(path_type=Path), help="Keep the topics and the logs in this new folder.")
def main(faults, keep, **options):
    """Drive events through workers on a real broker, inject faults, and check the topics."""
    # The sender would report every retry while the broker is down.
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    plan = [harness.FAULTS[index % len(harness.FAULTS)] for index in range(faults)]
    random.Random(options["seed"]).shuffle(plan)
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch, tqdm(total=faults, unit="fault") as progress:
        folder = keep or Path(scratch)
        with LocalBroker(folder / "kafka") as broker:
            verdict, fenced = harness.run(
                broker, Connection(broker.address), folder, faults=plan, report=lambda _: progress.update(), **options
            )
    figures = {**Counter(plan), "fenced": fenced, **dataclasses.asdict(verdict)}
    for name, value in {**figures, "seconds": round(time.monotonic() - started)}.items():
        click.echo(f"{name.replace('_', ' '):26}{value:>9,}")
    raise SystemExit(1 if verdict.violations else 0)


if __name__ == "__main__":
    main()
