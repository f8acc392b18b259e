"""Reads the gate's output topics with no consumer group, so that no client ever waits for a rebalance."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from typing import Literal

from aiokafka import TopicPartition

from phigate.client.errors import GateUnavailable
from phigate.models.messages import Output, Topic
from phigate.streams.kafka import Connection, KafkaUnavailable, Topics, partition_of
from phigate.streams.kafka.clients import Consumer, ResilientClient

Place = tuple[Topic, int]
Back = int | Literal["all"]

METADATA_SECONDS = 3.0
# How far back a reader starts on the partitions that it takes up when a topic has grown. It covers clocks that differ.
_GROWTH_SECONDS = 60.0


@contextmanager
def reaching(connection: Connection) -> Iterator[None]:
    """Turns whatever goes wrong with Kafka into GateUnavailable."""
    try:
        with connection.explaining_errors():
            yield
    except KafkaUnavailable as error:
        raise GateUnavailable(str(error)) from error


class Layout:
    """The partitions of the gate's topics."""

    def __init__(self, topics: Topics, counts: Mapping[str, int]) -> None:
        self._topics = topics
        self._counts = counts

    @classmethod
    async def of(cls, connection: Connection) -> "Layout":
        client = ResilientClient(connection)
        try:
            with reaching(connection):
                await client.bootstrap()
                cluster = await client.fetch_all_metadata()
        finally:
            await client.close()
        counts = {name: len(cluster.partitions_for_topic(name)) for name in cluster.topics()}
        return cls(Topics(connection.prefix), counts)

    def count(self, topic: str) -> int:
        name = self._topics.name(topic)
        if not (count := self._counts.get(name)):
            raise GateUnavailable(f"there is no topic {name} that we may read: `phigate worker` creates it")
        return count

    def places(self, topic: Topic, world: str | None) -> list[Place]:
        """Where a world's messages are, or every world's."""
        count = self.count(topic)
        return [(topic, n) for n in (range(count) if world is None else [partition_of(world, count)])]


class Reader:
    """A consumer that is positioned on some partitions.

    When a topic gains partitions, its worlds move, and each worker learns of that at its own time. So from then on the
    reader follows the whole topic.
    """

    def __init__(self, connection: Connection, layout: Layout, places: Sequence[Place]) -> None:
        self._connection = connection
        self._names = Topics(connection.prefix)
        self._kinds = {TopicPartition(self._names.name(topic), number): topic for topic, number in places}
        self._counts = {topic: layout.count(topic) for topic, _ in places}
        self._opened = time.time()
        self._behind: dict[TopicPartition, int] = {}
        self._consumer = Consumer(
            connection, enable_auto_commit=False, auto_offset_reset="none", metadata_max_age_ms=METADATA_SECONDS * 1000
        )

    @classmethod
    @asynccontextmanager
    async def open(
        cls, connection: Connection, layout: Layout, places: Sequence[Place], back: Back = 0
    ) -> AsyncIterator["Reader"]:
        """Starts `back` messages before each partition's end."""
        reader = cls(connection, layout, places)
        try:
            with reaching(connection):
                await reader._start(back)
            yield reader
        finally:
            await asyncio.shield(reader._consumer.stop())

    @property
    def caught_up(self) -> bool:
        """Whether it has read everything that was there when it was opened."""
        return not self._behind

    async def fetch(self) -> list[Output]:
        """The next messages, as soon as there are any; or none after a second."""
        with reaching(self._connection):
            await self._follow_growth()
            fetched = await self._consumer.getmany(timeout_ms=1000)
            for partition, end in list(self._behind.items()):
                if await self._consumer.position(partition) >= end:
                    del self._behind[partition]
        return [
            Output(self._kinds[partition], (record.key or b"").decode(errors="replace"), record.value or b"")
            for partition, records in fetched.items()
            for record in records
        ]

    async def _start(self, back: Back) -> None:
        consumer, partitions = self._consumer, list(self._kinds)
        await consumer.start()
        ends = await consumer.end_offsets(partitions)
        firsts = await consumer.beginning_offsets(partitions) if back else ends
        consumer.assign(partitions)
        for partition, end in ends.items():
            start = firsts[partition] if back == "all" else max(firsts[partition], end - back)
            consumer.seek(partition, start)
            if start < end:
                self._behind[partition] = end

    async def _follow_growth(self) -> None:
        consumer = self._consumer
        for topic, known in self._counts.items():
            name = self._names.name(topic)
            if (count := len(consumer.partitions_for_topic(name) or ())) <= known:
                continue
            added = [p for number in range(count) if (p := TopicPartition(name, number)) not in self._kinds]
            since = int(1000 * max(self._opened, time.time() - _GROWTH_SECONDS))
            # The ends come first, so that a record written between the two questions is not passed over.
            starts = await consumer.end_offsets(added)
            recent = await consumer.offsets_for_times(dict.fromkeys(added, since))
            starts |= {partition: first.offset for partition, first in recent.items() if first}
            starts |= {partition: await consumer.position(partition) for partition in self._kinds}
            self._kinds |= dict.fromkeys(added, topic)
            self._counts[topic] = count
            consumer.assign(list(starts))
            for partition, start in starts.items():
                consumer.seek(partition, start)
