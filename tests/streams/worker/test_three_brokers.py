"""What only a replicated cluster shows. `python -m benchmarks.faults` has the slower faults."""

import asyncio
import random
import uuid

import pytest

from benchmarks.faults import harness
from benchmarks.faults.brokers import QUOTA_BYTES_PER_SECOND, Brokers, Bystander
from phigate.streams.broker import LocalCluster
from phigate.streams.kafka import Connection, ensure_topics
from tests.kafka_fixtures import GateTopics
from tests.streams.worker.events import deploy, statuses


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with LocalCluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
def connection(cluster):
    return Connection(cluster.address, f"test-{uuid.uuid4().hex[:10]}")


async def test_workers_that_start_together_all_get_the_topics_of_one_of_them(connection):
    found = await asyncio.gather(*(ensure_topics(connection, partitions) for partitions in (1, 2, 1, 2)))
    assert all(shapes == found[0] for shapes in found)
    assert [shape.weakness for shape in found[0].values()] == [None] * 8


def test_a_fleet_under_faults_keeps_every_guarantee(cluster, connection, tmp_path):
    faults = ["kill_worker", "freeze_leader"]
    run = harness.run(cluster, connection, tmp_path, rate=100, worlds=10, workers=2, faults=faults, seed=1)
    assert run.verdict.violations == 0, run.verdict
    assert 0.1 < run.verdict.allowed / run.verdict.actions < 0.9
    # A worker that waited for the frozen broker would take until its requests time out, after 20 s and 40 s.
    assert run.faults[1].stall_after_move < 12


def test_a_quota_slows_a_worker_down_and_shows_in_its_metrics(cluster, connection, start_worker):
    worker = start_worker("--http=0")
    topics, sent = GateTopics(Bystander(connection.broker, connection.prefix)), []
    with Brokers(cluster, connection, random.Random(1), settle=None).throttling():
        while not worker.metrics()["phigate_kafka_throttled_seconds_total"]:
            sent.append(f"a{len(sent)}")
            topics.send(deploy(sent[-1], args={"pad": "x" * QUOTA_BYTES_PER_SECOND}))
    assert statuses(topics, *sent) == ["allowed"] * len(sent)


def test_a_broker_that_is_down_at_the_first_start_still_gets_its_replicas(cluster, connection):
    """It comes last, since the broker stays down."""
    cluster.brokers[2].stop()
    assert [shape.weakness for shape in asyncio.run(ensure_topics(connection, 1)).values()] == [None] * 8
