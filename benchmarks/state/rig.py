"""A broker, workers, and traffic that is cheap to make, so that the workers get the processor."""

import asyncio
import json
import random
import tempfile
import urllib.request
import uuid
from collections import defaultdict
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import psutil
from prometheus_client.parser import text_string_to_metric_families

from phigate.streams.broker import LocalBroker
from phigate.streams.kafka import Connection, partition_of
from phigate.streams.worker.internals.batches import build_batch
from phigate.streams.worker.internals.cluster import Cluster
from tests.kafka_fixtures import GateTopics, WorkerProcess

POLICY = {
    "budget": 1e9,
    "sources": {"monitor": 1.0},
    "constraints": [
        {"id": "no-overdraft", "severity": "critical", "kind": "account", "never": "self.balance < 0"},
        {"id": "exposure", "severity": "high", "kind": "account", "sum": "balance", "atMost": 1e9},
    ],
}
ACCOUNTS, CALLS_PER_SESSION = 20, 25
_CLAIM = (
    b'{"type":"claim","world":"%b","id":"%032x","entity":"account:%d","attributes":{"balance":%d},"source":"monitor"}'
)
_ACTION = (
    b'{"type":"action","world":"%b","id":"%032x","session":"session-%d","agent":"agent","name":"withdraw",'
    b'"args":{"account":%d,"amount":10},"lease":60,"reliesOn":[{"entity":"account:%d","attribute":"balance"}],'
    b'"effects":[{"op":"set","entity":"account:%d","attributes":{"balance":%d}}]}'
)
_OUTCOME = b'{"type":"outcome","world":"%b","id":"%032x","action":"%032x","ok":true,"result":{"receipt":"%016x"}}'


def guarded_calls(worlds, seed=0):
    """A claim, an action and its outcome in each world in turn, as (world, bytes). Every id is new."""
    rng, calls = random.Random(seed), defaultdict(int)
    for world in worlds:
        calls[world] += 1
        name, action, account = world.encode(), rng.getrandbits(128), rng.randrange(ACCOUNTS)
        balance, session = rng.randrange(10, 10_000), calls[world] // CALLS_PER_SESSION
        yield world, _CLAIM % (name, rng.getrandbits(128), account, balance)
        yield world, _ACTION % (name, action, session, account, account, account, balance - 10)
        yield world, _OUTCOME % (name, rng.getrandbits(128), action, rng.getrandbits(64))


def at_random(worlds, seed=0):
    rng = random.Random(seed)
    while True:
        yield f"world-{rng.randrange(worlds)}"


class Rig:
    """One gate on a broker."""

    def __init__(self, broker, folder, partitions):
        self.topics = GateTopics(Connection(broker.address, f"state-{uuid.uuid4().hex[:8]}"))
        self.folder, self.partitions, self.workers = folder / self.topics.connection.prefix, partitions, []
        self.folder.mkdir()
        (self.folder / "policy.yaml").write_text(json.dumps(POLICY))
        self.topics.create(partitions)

    def start(self, name, *options, checkout=None):
        """Workers of one name share a folder. `checkout` holds another version of phigate."""
        other = {"env": {"PYTHONPATH": str(checkout)}, "program": ("-P", "-m", "phigate")} if checkout else {}
        options = "--policy", self.folder / "policy.yaml", "--http", "127.0.0.1:0", *options
        self.workers.append(worker := WorkerProcess(self.topics.connection, self.folder / name, *options, **other))
        return worker

    def send(self, events):
        """Appends (world, bytes) pairs to the log, and returns how many."""

        async def send(cluster, topic):
            count = 0
            while chunk := list(islice(events, 2_000)):
                runs = defaultdict(list)
                for world, raw in chunk:
                    runs[topic, partition_of(world, self.partitions)].append((world.encode(), raw))
                await cluster.append({place: build_batch(run) for place, run in runs.items()}, "send")
                count += len(chunk)
            return count

        return self._on_cluster(send, self.topics.names.events)

    def decide(self, world, **fields):
        """Sends one action, and waits for its decision."""
        action = {"type": "action", "world": world, "id": uuid.uuid4().hex, "session": "probe", "agent": "probe"}

        async def decision(cluster, topic):
            place, wanted = (topic, partition_of(world, self.partitions)), action["id"].encode()
            offset = await cluster.end_offset(place, "read")
            raw = json.dumps(action | {"name": "probe"} | fields).encode()
            await cluster.append({(self.topics.names.events, place[1]): build_batch([(world.encode(), raw)])}, "send")
            while True:
                records, offset, _ = await cluster.fetch(place, offset, 1 << 20, "read", wait=True)
                for record in records:
                    if wanted in record.value:
                        return json.loads(record.value)

        return self._on_cluster(decision, self.topics.names.decisions)

    def catch_up(self):
        """Waits until every partition has decided all that was sent."""
        for world in {partition_of(f"world-{n}", self.partitions): f"world-{n}" for n in range(99)}.values():
            self.decide(world)

    def wait_for_decisions(self, count):
        """Asks only the broker, so that the worker pays nothing for being watched."""

        async def wait(cluster, topic):
            places = [(topic, number) for number in range(self.partitions)]
            while sum([await cluster.end_offset(place, "read") for place in places]) < count:  # noqa: ASYNC110
                await asyncio.sleep(0.05)

        self._on_cluster(wait, self.topics.names.decisions)

    def stop(self):
        for worker in self.workers:
            worker.kill()

    def _on_cluster(self, work, topic):
        async def run():
            cluster = Cluster(self.topics.connection, {topic, self.topics.names.events})
            await cluster.start()
            try:
                return await work(cluster, topic)
            finally:
                await cluster.stop()

        return asyncio.run(run())


@contextmanager
def rigs():
    """Yields a function that makes a Rig with some partitions. All are on one broker, and end with it."""
    with tempfile.TemporaryDirectory() as folder, LocalBroker(Path(folder, "kafka")) as broker:
        made = []

        def new_rig(partitions):
            made.append(Rig(broker, Path(folder), partitions))
            return made[-1]

        try:
            yield new_rig
        finally:
            for rig in made:
                rig.stop()


def metrics(worker):
    """A worker's series that have no labels."""
    with urllib.request.urlopen(worker.wait_for_log("serving HTTP")["url"].rstrip("/") + "/metrics") as reply:
        families = text_string_to_metric_families(reply.read().decode())
    return {sample.name: sample.value for family in families for sample in family.samples if not sample.labels}


def cpu_seconds(worker):
    """With RocksDB's background threads."""
    return sum(psutil.Process(worker.process.pid).cpu_times()[:2])


def resident_bytes(worker):
    return psutil.Process(worker.process.pid).memory_info().rss


def folder_bytes(folder):
    return sum(file.stat().st_size for file in list(folder.rglob("*")) if file.exists())
