"""python -m benchmarks.faults.recovery: how long one large world takes to come back through Kafka."""

import asyncio
import json
import shutil
import tempfile
import time
from pathlib import Path

import click
from tqdm import tqdm

from benchmarks.faults.workers import POLICY, SESSION_TIMEOUT
from phigate.streams.broker import LocalBroker
from phigate.streams.kafka import Connection, EventSender
from tests.kafka_fixtures import GateTopics, WorkerProcess

WORLD = "large"


async def fill(connection, claims, attributes):
    async with EventSender(connection) as sender:
        for number in tqdm(range(claims // attributes), unit="entity"):
            values = {f"field{index}": number + index for index in range(attributes)}
            event = {"type": "claim", "world": WORLD, "id": f"c{number}", "entity": f"item:{number}"}
            await sender.enqueue(WORLD, json.dumps({**event, "attributes": values, "source": "monitor"}).encode())


def decide(topics, name, last_entity):
    """An action that is allowed only if the last claim is there."""
    action = {"type": "action", "world": WORLD, "id": name, "session": name, "agent": "a", "name": "check"}
    topics.send(
        {**action, "reliesOn": [{"entity": f"item:{last_entity}", "attribute": "field0", "value": last_entity}]}
    )
    assert topics.decisions(name)[name]["status"] == "allowed"


@click.command(context_settings={"show_default": True})
@click.option("--claims", default=1_000_000)
@click.option("--attributes", default=5, help="Claims on each entity.")
def main(claims, attributes):
    """Fill a world, then time its recovery from the changelog alone and from a snapshot."""
    with tempfile.TemporaryDirectory() as folder, LocalBroker(Path(folder, "kafka")) as broker:
        topics, last = GateTopics(connection := Connection(broker.address)), claims // attributes - 1
        options = ["--policy", POLICY, "--partitions", 1, "--session-timeout", SESSION_TIMEOUT]
        worker = WorkerProcess(connection, Path(folder, "worker"), *options)
        try:
            worker.wait_ready()
            asyncio.run(fill(connection, claims, attributes))
            decide(topics, "filled", last)
            for source in ("changelog", "snapshot"):
                stopping = time.monotonic()
                worker.kill() if source == "changelog" else worker.stop()
                stop_seconds = time.monotonic() - stopping
                if source == "changelog":
                    shutil.rmtree(worker.data, ignore_errors=True)
                worker = WorkerProcess(connection, Path(folder, "worker"), *options)
                took = worker.wait_for_log("took a partition")
                decide(topics, source, last)
                click.echo(
                    f"from the {source}: {took['seconds']:.1f} s, {took['records']:,} records read from Kafka"
                    f" (stopping took {stop_seconds:.1f} s)"
                )
        finally:
            worker.kill()


if __name__ == "__main__":
    main()
