"""What a worker must not run on. Each refusal is one line that names the cause."""

import asyncio
import json

import pytest
from aiokafka.admin import NewPartitions, NewTopic

from phigate.models.errors import InputError, StateError
from phigate.streams.broker import free_port
from phigate.streams.kafka import Connection, KafkaUnavailable
from phigate.streams.worker import Worker, WorkerSettings
from phigate.text.pool import TextPool
from tests.streams.worker.events import deploy, produce


@pytest.fixture
def run_worker(connection, tmp_path):
    def run(connection=connection, **settings):
        async def serve():
            async with Worker(WorkerSettings(connection, tmp_path / "empty", **settings), TextPool()) as worker:
                await asyncio.wait_for(worker.wait(), 60)

        asyncio.run(serve())

    return run


def test_added_partitions_stop_a_running_worker_and_every_later_one(topics, connection, start_worker, run_worker):
    worker = start_worker()
    topics.administer(lambda admin: admin.create_partitions({topics.names.events: NewPartitions(3)}))
    assert worker.wait() == 1
    assert "has 3 partitions, and the worlds were laid out on 2" in worker.log
    assert "Traceback" not in worker.log
    with pytest.raises(StateError, match="laid out on 2"):
        run_worker()
    topics.administer(lambda admin: admin.create_partitions({topics.names.changelog: NewPartitions(3)}))
    with pytest.raises(StateError, match="laid out on 2"):
        run_worker()


def test_asking_for_another_partition_count_is_refused(topics, run_worker):
    topics.create(2)
    with pytest.raises(InputError, match="has 2 partitions"):
        run_worker(partitions=4)


def test_an_events_topic_on_the_senders_clocks_is_refused(topics, connection, run_worker):
    topics.administer(lambda admin: admin.create_topics([NewTopic(topics.names.events, 2, 1)]))
    with pytest.raises(StateError, match=r"message\.timestamp\.type=LogAppendTime"):
        run_worker()


def test_state_from_a_newer_release_is_refused_and_left_as_it_is(topics, run_worker):
    topics.create()
    newer = json.dumps({"format": 99, "shape": "unknown"}).encode()
    produce(topics, (0, b"#commit", newer), kind="changelog")
    topics.send(deploy("waiting"))
    with pytest.raises(StateError, match=r"format 99.*upgrade"):
        run_worker()
    assert [r.value for r in topics.records("changelog") if (r.partition, r.key) == (0, b"#commit")] == [newer]
    assert topics.read("decisions") == []


def test_state_that_is_ahead_of_the_events_topic_is_refused(topics, run_worker):
    topics.create()
    commit = {"format": 1, "lineage": "x", "partitions": 2, "position": 500, "parked": {}, "outboxes": []}
    produce(topics, (0, b"#commit", commit), kind="changelog")
    with pytest.raises(StateError, match="ends before offset 500"):
        run_worker()


def test_a_broker_that_is_not_there_is_named(run_worker):
    address = f"127.0.0.1:{free_port()}"
    with pytest.raises(KafkaUnavailable, match=f"cannot connect to Kafka at {address}"):
        run_worker(Connection(address))


@pytest.mark.parametrize(
    "settings",
    [{"broker": ""}, {"broker": "http://kafka:9092"}, {"broker": "kafka:99999"}, {"prefix": "a b"}, {"username": "u"}],
)
def test_connection_settings_that_cannot_work_are_usage_errors(settings):
    with pytest.raises(InputError):
        Connection(**settings)
