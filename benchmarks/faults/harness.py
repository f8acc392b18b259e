"""Sends a workload through several workers while things are done to them and to their broker."""

import asyncio
import random
import shutil
import time
from pathlib import Path

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient

from benchmarks.faults.checker import check
from benchmarks.faults.workload import Workload
from phigate.models.policy.file import load_policy
from tests.kafka_fixtures import GateTopics, WorkerProcess, wait_until

POLICY = Path(__file__).with_name("policy.yaml")
FAULTS = ("kill", "pause", "join_and_leave", "delete_store", "restart_broker")
PARTITIONS = 6
SESSION_TIMEOUT = 3
CATCH_UP_SECONDS = 120


class Fleet:
    """The workers, and one method for each fault. Each returns when the fleet is whole again."""

    def __init__(self, broker, connection, folder, seed, without=None):
        self.broker, self.connection, self.folder = broker, connection, folder
        self.program = ("-m", "benchmarks.faults.unprotected", without) if without else ("-m", "phigate")
        self.random = random.Random(seed)
        self.workers = {}
        self.started = []

    def start(self, *names):
        options = ["--policy", POLICY, "--partitions", PARTITIONS, "--session-timeout", SESSION_TIMEOUT]
        options += ["--http", "off"]
        for name in names:
            self.workers[name] = WorkerProcess(self.connection, self.folder / name, *options, program=self.program)
            self.started.append(self.workers[name])
        for name in names:
            self.workers[name].wait_ready()

    def stop(self, *names):
        for name in names:
            self.workers[name].process.terminate()
        for name in names:
            worker = self.workers.pop(name)
            assert worker.wait() == 0, worker.log

    def victim(self):
        for worker in self.workers.values():
            assert worker.process.poll() is None, f"a worker ended by itself:\n{worker.log}"
        return self.random.choice([name for name in sorted(self.workers) if self.share(name)] or sorted(self.workers))

    def share(self, name):
        return set(self.workers[name].logged("assigned")[-1]["partitions"])

    def kill(self):
        self.workers[name := self.victim()].kill()
        self.start(name)

    def delete_store(self):
        self.workers[name := self.victim()].kill()
        shutil.rmtree(self.workers[name].data, ignore_errors=True)
        self.start(name)

    def pause(self):
        """Until the others have all its partitions, and have moved on."""
        paused = self.workers[name := self.victim()]
        paused.pause()
        others = self.workers.keys() - {name}
        wait_until(lambda: len(set().union(*map(self.share, others))) == PARTITIONS, "the others to take over")
        time.sleep(self.random.uniform(0.3, 1.0))
        rebalances = len(paused.logged("assigned"))
        paused.resume()
        paused.wait_for_log("assigned", rebalances + 1)

    def join_and_leave(self):
        leaver = self.victim()
        self.start(f"worker-{len(self.started)}")
        self.stop(leaver)

    def restart_broker(self):
        self.random.choice([self.broker.stop, self.broker.kill])()
        self.broker.start()
        time.sleep(SESSION_TIMEOUT)


def run(broker, connection, folder, *, events, worlds, workers, faults, seed, without=None, report=lambda fault: None):
    """Returns the checker's verdict, and how often a worker was fenced."""
    fleet, topics = Fleet(broker, connection, folder, seed, without), GateTopics(connection)
    try:
        fleet.start(*(f"worker-{number}" for number in range(workers)))
        asyncio.run(drive(fleet, topics, list(Workload(seed, worlds).records(events)), faults, report))
        fleet.stop(*fleet.workers)
    finally:
        for worker in fleet.started:
            worker.kill()
    fenced = sum(len(worker.logged("fenced by another worker")) for worker in fleet.started)
    return check(topics, load_policy(POLICY), PARTITIONS), fenced


async def drive(fleet, topics, records, faults, report):
    producer = AIOKafkaProducer(
        **fleet.connection.client_options(), enable_idempotence=True, request_timeout_ms=300_000
    )
    await producer.start()
    try:
        for index, fault in enumerate(faults):
            share = records[len(records) * index // len(faults) : len(records) * (index + 1) // len(faults)]
            happening = asyncio.create_task(inject(fleet, fault))
            await send_during(happening, producer, topics.names.events, share)
            report(fault)
        await wait_for_workers(producer, topics)
    finally:
        # With the broker gone it would flush for ever, and hide the error that ended the run.
        await asyncio.wait([asyncio.create_task(producer.stop())], timeout=10)


async def inject(fleet, fault):
    await asyncio.sleep(fleet.random.uniform(0.3, 0.9))
    await asyncio.to_thread(getattr(fleet, fault))


async def send_during(happening, producer, topic, records):
    """Sends ever more slowly, so that traffic flows for as long as the fault takes."""
    sent = []
    while len(sent) < len(records):
        left = len(records) - len(sent)
        for key, value in records[len(sent) :][: left if happening.done() else left // 200 + 1]:
            sent.append(await producer.send(topic, value, key.encode()))
        await asyncio.sleep(0.02)
    await happening
    await asyncio.gather(*sent)


async def wait_for_workers(producer, topics):
    """Until the group has passed a last record on each partition. Twice, since the first pass forwards stray events."""
    admin = AIOKafkaAdminClient(**topics.connection.client_options())
    await admin.start()
    try:
        async with asyncio.timeout(CATCH_UP_SECONDS):
            for _ in range(2):
                marks = {}
                for number in range(PARTITIONS):
                    mark = await producer.send_and_wait(topics.names.events, b'{"type":"mark"}', partition=number)
                    marks[TopicPartition(mark.topic, number)] = mark.offset
                while not await passed(admin, topics.names.group, marks):  # noqa: ASYNC110
                    await asyncio.sleep(0.2)
    finally:
        await admin.close()


async def passed(admin, group, marks):
    committed = await admin.list_consumer_group_offsets(group)
    return all(place in committed and committed[place].offset > offset for place, offset in marks.items())
