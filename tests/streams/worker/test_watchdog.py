"""What goes wrong around a running worker: it recovers, or names the cause."""

import asyncio
import json
import time

import pytest
from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.admin import NewPartitions, NewTopic, RecordsToDelete

from phigate.streams.kafka import partition_of
from phigate.streams.worker.internals.cluster import TRUST_METADATA_SECONDS
from tests.kafka_fixtures import wait_until
from tests.streams.worker.events import LEFT, RIGHT, deploy, statuses


def test_a_deleted_alerts_topic_is_created_again_and_decisions_go_on(topics, start_worker):
    worker = start_worker("--http=0")
    topics.administer(lambda admin: admin.delete_topics([topics.names.alerts]))
    topics.send(deploy("expires", lease=0.1))
    assert worker.wait_for_log("a topic was deleted, and has been created again empty")["topic"] == topics.names.alerts
    assert "lease" in [alert["kind"] for alert in topics.read("alerts", 1)]
    topics.send(deploy("later"))
    assert statuses(topics, "later") == ["allowed"]
    assert worker.metrics()["phigate_topics_recreated_total"] == 1


def test_decisions_follow_partitions_that_are_added(topics, start_worker):
    count = next(count for count in range(3, 20) if partition_of(LEFT, count) > 1)
    worker = start_worker()
    topics.administer(lambda admin: admin.create_partitions({topics.names.decisions: NewPartitions(count)}))
    worker.wait_for_log("following a new partition count")
    topics.send(deploy("moved"))
    assert [record.partition for record in topics.records("decisions", len)] == [partition_of(LEFT, count)]


def test_a_waiting_alert_follows_a_topic_that_is_created_again_with_fewer_partitions(topics, start_worker):
    worker = start_worker("--session-timeout", 2)
    topics.administer(lambda admin: admin.delete_topics([topics.names.alerts]))
    topics.send({"type": "halt", "world": RIGHT, "id": "halt", "by": "operator", "agent": "nobody"})
    topics.records("changelog", lambda records: any(b'"halt"' in (it.value or b"") for it in records))
    worker.kill()
    topics.administer(lambda admin: admin.create_topics([NewTopic(topics.names.alerts, 1, 1)]))
    start_worker("--session-timeout", 2)
    topics.send(deploy("later", RIGHT))
    assert statuses(topics, "later") == ["allowed"]
    assert [(alert["world"], alert["kind"]) for alert in topics.read("alerts", 1)] == [(RIGHT, "halt")]


async def test_a_senders_open_transaction_is_named_as_the_cause_of_a_stall(topics, start_worker):
    worker = start_worker("--http=0")
    async with AIOKafkaProducer(**topics.connection.client_options(), transactional_id=topics.names.prefix) as sender:
        await sender.begin_transaction()
        await sender.send_and_wait(topics.names.events, json.dumps(deploy("open")).encode(), LEFT.encode(), 0)
        await asyncio.to_thread(topics.send, deploy("behind"))
        await asyncio.to_thread(wait_until, lambda: "open transaction" in worker.request("/readyz")[1], "the cause")
        assert worker.metrics()["phigate_kafka_stall_seconds"] > 4
        await sender.abort_transaction()
    assert await asyncio.to_thread(statuses, topics, "behind") == ["allowed"]
    assert worker.request("/readyz")[0] == 200


def test_events_that_kafka_deleted_before_they_were_decided_are_counted(topics, start_worker):
    topics.create()
    topics.send(deploy("lost"), deploy("lost-too"))
    topics.administer(lambda admin: admin.delete_records({TopicPartition(topics.names.events, 0): RecordsToDelete(-1)}))
    worker = start_worker("--http=0")
    topics.send(deploy("later"))
    assert topics.decisions("later").keys() == {"later"}
    assert worker.metrics()["phigate_events_lost_total"] == 2


def test_a_deleted_changelog_stops_the_worker(topics, start_worker):
    worker = start_worker()
    topics.administer(lambda admin: admin.delete_topics([topics.names.changelog]))
    assert worker.wait() == 1
    assert f"{topics.names.changelog} was deleted" in worker.log
    assert "Traceback" not in worker.log


def test_an_events_topic_that_is_replaced_during_a_pause_is_not_read(topics, start_worker):
    worker = start_worker()
    topics.send(deploy("old"))
    topics.decisions("old")
    worker.pause()
    topics.administer(lambda admin: admin.delete_topics([topics.names.events]))
    time.sleep(TRUST_METADATA_SECONDS)
    topics.create()
    topics.send(*(deploy(f"new-{number}") for number in range(5)))
    worker.resume()
    assert worker.wait() == 1
    assert f"{topics.names.events} was deleted" in worker.log
    assert topics.decisions().keys() == {"old"}


def test_every_start_warns_of_too_few_replicas(topics, start_worker):
    topics.create()
    worker = start_worker("--http=0")
    warning = worker.wait_for_log("losing one broker could lose decided state")
    assert topics.names.changelog in warning["topics"]
    assert warning["causes"] == ["replication factor 1"]
    assert worker.metrics()["phigate_weak_topics"] == 8


@pytest.mark.parametrize("skew", [3000, -3000])
def test_a_wrong_clock_is_named_and_time_passes_by_the_brokers(topics, start_worker, skew):
    worker = start_worker("--http=0", program=("-m", "tests.streams.worker.wrong_clock", str(skew)))
    topics.send(deploy("long", lease=600), deploy("short", service="web", lease=1))
    warning = worker.wait_for_log("this machine's clock differs from the broker's")
    assert warning["seconds_ahead"] == pytest.approx(skew, abs=30)
    assert worker.metrics()["phigate_clock_skew_seconds"] == pytest.approx(skew, abs=30)
    wait_until(lambda: any(alert["kind"] == "lease" for alert in topics.read("alerts")), "the short lease to run out")
    ticks = len(topics.records("events"))
    time.sleep(2.5)
    assert len(topics.records("events")) == ticks


def test_a_clock_that_kafka_refuses_is_named(start_worker):
    worker = start_worker(program=("-m", "tests.streams.worker.wrong_clock", "7200"), wait=False)
    assert worker.wait() == 1
    assert "clock is far from the broker's" in worker.log


def test_variables_that_are_meant_for_other_programs_change_nothing(topics, start_worker):
    start_worker(env={"APP_VERSION": "2", "BROKER_URL": "memory://", "DJANGO_SETTINGS_MODULE": "absent"})
    groups = topics.administer(lambda admin: admin.list_consumer_groups())
    assert [name for name, _ in groups if name.startswith(topics.names.prefix)] == [topics.names.group]
