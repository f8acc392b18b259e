"""confluent-kafka with its default settings, whose partitioner is not the gate's."""

import json
import time

from confluent_kafka import OFFSET_END, Consumer, Producer, TopicPartition

from phigate.streams.kafka import partition_of
from tests.kafka_fixtures import PATIENCE


def test_every_world_gets_its_decision_in_order_wherever_its_events_land(shared_worker):
    settings = {"bootstrap.servers": shared_worker.broker}
    worlds, misplaced, decisions = [f"foreign-{number}" for number in range(20)], set(), {}
    producer, consumer = Producer(settings), Consumer({**settings, "group.id": "unused"})
    partitions = [TopicPartition("phigate.decisions", number, OFFSET_END) for number in range(2)]
    consumer.assign([TopicPartition(p.topic, p.partition, consumer.get_watermark_offsets(p)[1]) for p in partitions])

    def landed(error, record):
        if record.partition() != partition_of(record.key().decode(), 2):
            misplaced.add(record.key())

    claim = {"type": "claim", "id": "c", "entity": "order:7", "attributes": {"status": "open"}, "source": "shop"}
    action = {"type": "action", "id": "a", "session": "s", "agent": "go", "name": "cancel"}
    action["reliesOn"] = [{"entity": "order:7", "attribute": "status", "value": "open"}]
    for world in worlds:
        for event in (claim, action):
            producer.produce("phigate.events", json.dumps({**event, "world": world}), world, on_delivery=landed)
    producer.flush()

    deadline = time.monotonic() + PATIENCE
    while decisions.keys() < set(worlds) and time.monotonic() < deadline:
        if (record := consumer.poll(1)) is not None and record.key().decode() in worlds:
            decisions[record.key().decode()] = json.loads(record.value())["status"]
    consumer.close()
    assert misplaced
    assert decisions == dict.fromkeys(worlds, "allowed")
