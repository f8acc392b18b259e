"""Starts a contender on fresh topics of a real broker."""

import asyncio
import json
import subprocess
import sys
import uuid
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.speed.workload import POLICY
from phigate.streams.kafka import Connection, ensure_topics
from tests.kafka_fixtures import WorkerProcess, wait_until

PARTITIONS = 4
RELEASE = "079e20a"
"""The commit of the last release."""


class Workers(NamedTuple):
    """phigate's workers: of this checkout or of the last `release`, with `settings` added to the policy."""

    number: int = 1
    release: bool = False
    settings: dict | None = None


@contextmanager
def running(contender, broker, folder):
    """Yields the connection and the process ids. `contender` is Workers, or the name of one of the peers."""
    connection = Connection(broker.address, f"speed-{uuid.uuid4().hex[:8]}")
    asyncio.run(ensure_topics(connection, PARTITIONS))
    folder = folder / connection.prefix
    folder.mkdir()
    processes = []
    try:
        if isinstance(contender, Workers):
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


def _release(folder):
    """Options that make a worker run the last release's code, from this repository's history."""
    git = ["git", "-C", Path(__file__).parents[2], "archive", RELEASE]
    (source := folder / "release").mkdir()
    subprocess.run(["tar", "-x", "-C", source], input=subprocess.check_output(git), check=True)
    return {"env": {"PYTHONPATH": str(source)}, "program": ("-P", "-m", "phigate")}


def _start_workers(contender, connection, folder, processes):
    """As in production: the crash guarantees cannot be switched off, and the HTTP side is on."""
    (policy := folder / "policy.yaml").write_text(json.dumps(POLICY | (contender.settings or {})))
    options = ["--policy", policy, "--session-timeout", 60, "--http", "127.0.0.1:0"]
    count, program = contender.number, _release(folder) if contender.release else {}
    workers = [WorkerProcess(connection, folder / str(number), *options, **program) for number in range(count)]
    processes += [worker.process for worker in workers]

    def has_its_share(worker):
        share = worker.wait_ready().logged("assigned")[-1]["partitions"]
        taken = {line["partition"] for line in worker.logged("took a partition")}
        return len(share) == PARTITIONS // count and taken.issuperset(share)

    wait_until(lambda: all(map(has_its_share, workers)), "the partitions to be shared out")
