"""Starts a contender on fresh topics of a real broker."""

import asyncio
import json
import subprocess
import sys
import uuid
from contextlib import contextmanager

from benchmarks.speed.workload import POLICY
from phigate.streams.kafka import Connection, ensure_topics
from tests.kafka_fixtures import WorkerProcess, wait_until

PARTITIONS = 4


@contextmanager
def running(contender, broker, folder):
    """Yields the connection and the process ids. `contender` is "faust", "echo", or a number of phigate workers."""
    connection = Connection(broker.address, f"speed-{uuid.uuid4().hex[:8]}")
    asyncio.run(ensure_topics(connection, PARTITIONS))
    folder = folder / connection.prefix
    folder.mkdir()
    processes = []
    try:
        if isinstance(contender, int):
            _start_workers(contender, connection, folder, processes)
        else:
            where = [broker.address, connection.prefix, folder, str(PARTITIONS)]
            command = [sys.executable, "-m", "benchmarks.speed.peers", contender, *where]
            processes.append(subprocess.Popen(command, stdout=subprocess.PIPE))
            assert processes[0].stdout.readline() == b"ready\n"
        yield connection, [process.pid for process in processes]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def _start_workers(count, connection, folder, processes):
    """As in production: the crash guarantees cannot be switched off, and the HTTP side is on."""
    (policy := folder / "policy.yaml").write_text(json.dumps(POLICY))
    options = ["--policy", policy, "--session-timeout", 60, "--http", "127.0.0.1:0"]
    workers = [WorkerProcess(connection, folder / str(number), *options) for number in range(count)]
    processes += [worker.process for worker in workers]

    def has_its_share(worker):
        share = worker.wait_ready().logged("assigned")[-1]["partitions"]
        taken = {line["partition"] for line in worker.logged("took a partition")}
        return len(share) == PARTITIONS // count and taken.issuperset(share)

    wait_until(lambda: all(map(has_its_share, workers)), "the partitions to be shared out")
