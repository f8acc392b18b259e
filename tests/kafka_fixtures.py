"""A pytest plugin: one real broker for the session, topics of their own for each test, and worker processes."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
import uuid

import pytest
from aiokafka import TopicPartition
from prometheus_client.parser import text_string_to_metric_families

from phigate.streams.broker import LocalBroker
from phigate.streams.kafka import Connection, EventSender, Topics, ensure_topics
from phigate.streams.kafka.clients import Admin, Consumer

PATIENCE = 90


def wait_until(condition, what, timeout=None):
    deadline = time.monotonic() + (timeout or PATIENCE)
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.03)
    return result


class WorkerProcess:
    """`phigate worker` in a process of its own. `program` replaces `-m phigate`."""

    def __init__(self, connection, folder, *args, **options):
        self.launch(folder, ["worker", "--broker", connection.broker, "--prefix", connection.prefix, *args], **options)

    def launch(self, folder, words, env=None, program=("-m", "phigate")):
        folder.mkdir(parents=True, exist_ok=True)
        self.data = folder / "data"
        self.log_file = folder / f"{uuid.uuid4().hex[:6]}.log"
        words = [words[0], "--data", self.data, "--log-format", "json", *words[1:]]
        with self.log_file.open("wb") as log:
            self.process = subprocess.Popen(
                [sys.executable, *program, *map(str, words)],
                stdout=log,
                stderr=log,
                env={**os.environ, **(env or {})},
            )

    @property
    def log(self):
        return self.log_file.read_text()

    def logged(self, *messages):
        """The structured log lines with one of these messages."""
        lines = [json.loads(line) for line in self.log.splitlines() if line.startswith("{") and line.endswith("}")]
        return [line for line in lines if line["message"] in messages]

    def wait_for_log(self, message, times=1):
        def found():
            ended = self.process.poll() is not None
            lines = self.logged(message)
            assert len(lines) >= times or not ended, f"the worker ended:\n{self.log}"
            return lines[times - 1 :]

        return wait_until(found, f"{message!r} in {self.log_file}")[0]

    def request(self, path, body=None):
        """The status and text of a GET, or of a POST of `body` as JSON."""
        url, headers = self.wait_for_log("serving HTTP")["url"] + path, {"Content-Type": "application/json"}
        request = urllib.request.Request(url, body and json.dumps(body).encode(), headers)
        try:
            answer = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=PATIENCE)
        except urllib.error.HTTPError as refusal:
            answer = refusal
        with answer:
            return answer.status, answer.read().decode()

    def metrics(self):
        """The last sample of each name."""
        families = text_string_to_metric_families(self.request("/metrics")[1])
        return {sample.name: sample.value for family in families for sample in family.samples}

    def wait_ready(self):
        self.wait_for_log("ready")
        return self

    def wait(self):
        return self.process.wait(PATIENCE)

    def stop(self):
        self.process.terminate()
        return self.wait()

    def kill(self):
        self.process.kill()
        self.wait()

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)


class GateTopics:
    """A blocking view of one test's topics. From an async test, call it through `asyncio.to_thread`."""

    def __init__(self, connection):
        self.connection = connection
        self.names = Topics(connection.prefix)

    def create(self, partitions=2):
        asyncio.run(ensure_topics(self.connection, partitions))

    def administer(self, change):
        """Awaits `change(admin)`, and returns its result."""

        async def run():
            async with Admin(self.connection) as admin:
                return await change(admin)

        return asyncio.run(run())

    def send(self, *events):
        """Sends events, given as dicts, in order."""

        async def send():
            async with EventSender(self.connection) as sender:
                await asyncio.gather(*[await sender.enqueue(e["world"], json.dumps(e).encode()) for e in events])

        asyncio.run(send())

    def records(self, kind, until=None):
        """A topic's records from its start: all that are there now, or more until `until(records)` holds."""
        return asyncio.run(asyncio.wait_for(self._read(self.names.name(kind), until), PATIENCE))

    def read(self, kind, count=0):
        """A topic's messages as dicts, once there are at least `count`."""
        return [json.loads(record.value) for record in self.records(kind, lambda records: len(records) >= count)]

    def decisions(self, *actions):
        """The latest decision of each action by its id, once all of `actions` have one."""

        def by_action(records):
            return {decision["action"]: decision for decision in (json.loads(record.value) for record in records)}

        return by_action(self.records("decisions", lambda records: by_action(records).keys() >= set(actions)))

    async def _read(self, topic, until):
        async with Consumer(self.connection, auto_offset_reset="earliest", fetch_max_wait_ms=50) as consumer:
            cluster = await consumer._client.fetch_all_metadata()
            partitions = [TopicPartition(topic, number) for number in cluster.partitions_for_topic(topic)]
            consumer.assign(partitions)
            ends = await consumer.end_offsets(partitions)
            records = []
            while any([await consumer.position(p) < ends[p] for p in partitions]) or (until and not until(records)):
                for fetched in (await consumer.getmany(timeout_ms=200)).values():
                    records += fetched
            return records


@pytest.fixture(scope="session")
def kafka_broker(tmp_path_factory):
    with LocalBroker(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


@pytest.fixture
def connection(kafka_broker):
    """The session's broker, with a topic prefix that no other test has."""
    return Connection(kafka_broker.address, f"test-{uuid.uuid4().hex[:10]}")


@pytest.fixture
def topics(connection):
    return GateTopics(connection)


@pytest.fixture
def start_worker(connection, tmp_path):
    """start_worker(*options, policy=YAML text or path, env={}, name="worker", wait=True) -> WorkerProcess.

    Workers of the same name share a data folder. New topics get two partitions.
    """
    workers = []

    def start(*args, policy=None, name="worker", wait=True, connection=connection, **options):
        if isinstance(policy, str):
            (path := tmp_path / f"policy-{len(workers)}.yaml").write_text(policy)
            policy = path
        args = ["--partitions", 2, *(["--policy", policy] if policy else []), *args]
        workers.append(worker := WorkerProcess(connection, tmp_path / name, *args, **options))
        return worker.wait_ready() if wait else worker

    yield start
    for worker in workers:
        worker.kill()
        print(worker.log)
