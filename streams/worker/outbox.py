"""What a commit has to publish. It is stored with the commit as finished Kafka batches, so every copy is the same."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple, Self

import orjson

from phigate.models.events import EVERY_WORLD
from phigate.models.messages import Output
from phigate.streams.kafka import Topics, partition_of
from phigate.streams.kafka.sender import BROADCAST_HEADER
from phigate.streams.kafka.topics import TopicShape
from phigate.streams.worker.checkpoints import in_batches
from phigate.streams.worker.internals.batches import KeyValue, build_batch, read_batches
from phigate.streams.worker.internals.cluster import Cluster, PartitionGone, Place

# Under the limit of an events topic with Kafka's default settings.
_BATCH_BYTES = 900_000


class Forward(NamedTuple):
    """An event that belongs on another partition."""

    partition: int
    world: str
    event: bytes


class Outbox(NamedTuple):
    batches: list[tuple[Place, bytes]]

    @classmethod
    def of(
        cls, outputs: Sequence[Output], forwards: Sequence[Forward], topics: Topics, shapes: Mapping[str, TopicShape]
    ) -> Self:
        runs: dict[tuple[Place, str | None], list[KeyValue]] = defaultdict(list)
        for kind, world, body in outputs:
            topic = topics.name(kind)
            runs[(topic, partition_of(world, shapes[topic].partitions)), None].append((world.encode(), body))
        for partition, world, event in forwards:
            header = BROADCAST_HEADER if world == EVERY_WORLD else None
            runs[(topics.events, partition), header].append((world.encode(), event))
        return cls(
            [
                (place, build_batch(run, header=header))
                for (place, header), entries in runs.items()
                for run in in_batches(entries, _BATCH_BYTES)
            ]
        )

    def encode(self) -> bytes:
        index = orjson.dumps([(*place, len(batch)) for place, batch in self.batches])
        return b"".join([index, b"\n", *(batch for _, batch in self.batches)])

    @classmethod
    def decode(cls, stored: bytes) -> Self:
        start = stored.index(b"\n") + 1
        batches = []
        for topic, partition, size in orjson.loads(stored[:start]):
            batches.append(((topic, partition), stored[start : start + size]))
            start += size
        return cls(batches)

    async def publish(self, cluster: Cluster, channel: Hashable) -> None:
        """Sends the batches in order, or their messages in new ones if a topic has lost partitions meanwhile."""
        try:
            await self._send(cluster, channel)
        except PartitionGone:
            await Outbox([new for old in self.batches for new in _refitted(*old, cluster)]).publish(cluster, channel)

    async def _send(self, cluster: Cluster, channel: Hashable) -> None:
        """A request can carry only one batch for each partition."""
        request: dict[Place, bytes] = {}
        for place, batch in self.batches:
            if place in request:
                await cluster.append(request, channel)
                request = {}
            request[place] = batch
        await cluster.append(request, channel)


def _refitted(place: Place, batch: bytes, cluster: Cluster) -> list[tuple[Place, bytes]]:
    """A batch as it is if its partition exists. Else each of its messages, on the partition that its world has now."""
    if not cluster.is_gone(place):
        return [(place, batch)]
    count = cluster.partition_count(topic := place[0])
    runs: dict[int, list[KeyValue]] = defaultdict(list)
    for world, body in read_batches(batch):
        runs[partition_of(world.decode(), count)].append((world, body))
    return [((topic, number), build_batch(run)) for number, run in runs.items()]
