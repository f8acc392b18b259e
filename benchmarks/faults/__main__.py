"""python -m benchmarks.faults: the fault run of docs/guarantees.md. Exits 1 if a guarantee was broken."""

import dataclasses
import json
import logging
import random
import tempfile
from pathlib import Path

import click
from tqdm import tqdm

from benchmarks.faults import harness
from benchmarks.faults.summary import summarise
from benchmarks.faults.unprotected import PROTECTIONS
from phigate.streams.broker import LocalCluster
from phigate.streams.kafka import Connection
from tests import kafka_fixtures

# Leaders return to a broker that is back within seconds, and not after five minutes, so each broker has some to lose.
BROKER_CONFIG = {"leader.imbalance.check.interval.seconds": "10"}


@click.command(context_settings={"show_default": True})
@click.option("--faults", default=33, type=click.IntRange(1))
@click.option("--only", "kinds", multiple=True, type=click.Choice(harness.FAULTS), help="Only these kinds of fault.")
@click.option("--rate", default=40, help="Events a second.")
@click.option("--worlds", default=20)
@click.option("--workers", default=3, type=click.IntRange(2))
@click.option("--seed", default=1)
@click.option("--without", type=click.Choice(list(PROTECTIONS)), help="Take a protection out of the workers.")
@click.option(
    "--keep", type=click.Path(path_type=Path), help="Keep the topics, logs and result.json in this new folder."
)
def main(faults, kinds, keep, **options):
    """Drive events through workers on three brokers, inject faults, and check the topics."""
    # The sender would report every retry while a broker is down.
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    # A long run should not be lost to one slow start on a busy machine.
    kafka_fixtures.PATIENCE = 600
    kinds = kinds or harness.FAULTS
    plan = [kinds[index % len(kinds)] for index in range(faults)]
    random.Random(options["seed"]).shuffle(plan)

    def report(fault):
        progress.write(f"{fault.kind}: stalled {fault.stall:.1f} s")
        progress.update()

    with tempfile.TemporaryDirectory() as scratch, tqdm(total=faults, unit="fault") as progress:
        folder = keep or Path(scratch)
        with LocalCluster(folder / "kafka", config=BROKER_CONFIG) as cluster:
            run = harness.run(cluster, Connection(cluster.address), folder, faults=plan, report=report, **options)
        counts = {**dataclasses.asdict(run.verdict), "fenced": run.fenced, "standby_takeovers": run.standby_takeovers}
        spent, done = counts.pop("fleet_limit_spent"), [fault._asdict() for fault in run.faults]
        result = {"counts": counts, "fleet_limit_spent": spent, "faults": done}
        (folder / "result.json").write_text(json.dumps(result))
    click.echo(summarise([result]))
    raise SystemExit(1 if run.verdict.violations else 0)


if __name__ == "__main__":
    main()
