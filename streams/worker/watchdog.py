"""Watches what a worker depends on. It repairs what it safely can, logs the rest, and raises if going on is unsafe."""

import asyncio
import logging
import time
from collections import defaultdict

from phigate.streams.kafka import Connection, KafkaUnavailable, Topics
from phigate.streams.kafka.provisioning import KINDS, create_again
from phigate.streams.kafka.topics import OUTPUT_KINDS, TopicShape
from phigate.streams.worker.internals.cluster import Cluster, replaced_topic
from phigate.streams.worker.internals.stalls import LOOK_SECONDS
from phigate.streams.worker.shared_settings import changed_partitions

log = logging.getLogger(__name__)

CHECK_SECONDS = 1.0
REMIND_SECONDS = 30.0
MAX_CLOCK_SKEW_SECONDS = 30.0
# One broker's metadata can be a moment behind, so a topic is taken for deleted only after this many checks in a row.
_CHECKS_UNTIL_DELETED = 3


class Watchdog:
    """It keeps the partition counts in `shapes` up to date. `replication` is for a topic that it creates again."""

    def __init__(
        self, connection: Connection, cluster: Cluster, shapes: dict[str, TopicShape], replication: int | None
    ) -> None:
        self._connection = connection
        self._cluster = cluster
        self._topics = Topics(connection.prefix)
        self._shapes = shapes
        self._replication = replication
        self._times_missing: dict[str, int] = defaultdict(int)
        self._warned_at: dict[str, float] = {}
        self.topics_recreated = 0

    def measures(self) -> dict[str, float]:
        stall = self._cluster.stalls.longest()
        return {
            "kafka_stall_seconds": stall.seconds if stall else 0.0,
            "kafka_throttled_seconds": self._cluster.throttled_seconds,
            "clock_skew_seconds": self._cluster.clock_skew,
            "weak_topics": sum(shape.weakness is not None for shape in self._shapes.values()),
            "topics_recreated": self.topics_recreated,
        }

    async def watch_topics(self) -> None:
        self._warn_of_weak_topics()
        while True:
            await asyncio.sleep(CHECK_SECONDS)
            await self._cluster.refresh()
            for kind in KINDS:
                await self._check_topic(kind)

    async def watch_brokers(self) -> None:
        stalled = False
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            self._cluster.stalls.look()
            if stall := self._cluster.stalls.longest():
                self._warn("waiting for Kafka", cause=stall.cause, seconds=round(stall.seconds))
            elif stalled:
                self._warned_at.pop("waiting for Kafka")
                log.info("Kafka answers again")
            stalled = stall is not None
            if abs(skew := self._cluster.clock_skew) > MAX_CLOCK_SKEW_SECONDS:
                self._warn("this machine's clock differs from the broker's", seconds_ahead=round(skew))

    def _warn_of_weak_topics(self) -> None:
        if weak := {name: shape.weakness for name, shape in sorted(self._shapes.items()) if shape.weakness}:
            remedy = "in production, give each 3 replicas, min.insync.replicas=2 and no unclean leader election"
            facts = {"topics": list(weak), "causes": sorted(set(weak.values())), "remedy": remedy}
            log.warning("losing one broker could lose decided state", extra=facts)

    async def _check_topic(self, kind: str) -> None:
        topic = self._topics.name(kind)
        found, expected = self._cluster.partition_count(topic), self._shapes[topic].partitions
        self._cluster.topic_id(topic)
        self._times_missing[topic] = 0 if found else self._times_missing[topic] + 1
        holds_state = topic in (self._topics.events, self._topics.changelog)
        if self._times_missing[topic] >= _CHECKS_UNTIL_DELETED:
            if holds_state:
                raise replaced_topic(topic)
            await self._create_again(kind, expected)
        elif found not in (0, expected):
            if holds_state:
                raise changed_partitions(topic, found, expected)
            if kind in OUTPUT_KINDS:
                self._shapes[topic] = self._shapes[topic]._replace(partitions=found)
                log.warning("following a new partition count", extra={"topic": topic, "partitions": found})

    async def _create_again(self, kind: str, partitions: int) -> None:
        topic = self._topics.name(kind)
        try:
            await create_again(self._connection, kind, partitions, self._replication)
        except KafkaUnavailable as error:
            self._warn("a topic is gone, and cannot be created again", topic=topic, error=str(error))
        else:
            self.topics_recreated += 1
            log.warning("a topic was deleted, and has been created again empty", extra={"topic": topic})
        self._times_missing[topic] = 0

    def _warn(self, message: str, **facts: object) -> None:
        now = time.monotonic()
        if message not in self._warned_at or now - self._warned_at[message] > REMIND_SECONDS:
            self._warned_at[message] = now
            log.warning(message, extra=facts)
