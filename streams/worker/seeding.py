"""Gives a new fleet its first state, by writing records into changelog partitions that no worker has owned.

The settings topic says that a seeding is under way, and no worker starts until it has finished. So a worker never
decides on half of the state, and a seeding that was cut short can be run again.
"""

import uuid
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from phigate.models.errors import StateError
from phigate.streams.kafka import Connection, Topics, ensure_topics
from phigate.streams.worker.changelog import PART_BYTES
from phigate.streams.worker.checkpoints import CHECKPOINT_KEY, Checkpoint, in_batches
from phigate.streams.worker.internals.batches import KeyValue, build_batch
from phigate.streams.worker.internals.cluster import Cluster
from phigate.streams.worker.shared_settings import SharedSettings

_CHANNEL = "seeding"


class Seeding:
    """`origin` names the state, so that a second run can tell its own records from another's."""

    def __init__(self, cluster: Cluster, topics: Topics, partitions: int, origin: str) -> None:
        self.partitions = partitions
        self._cluster = cluster
        self._topics = topics
        self._origin = origin
        self._settings = SharedSettings(cluster, topics, partitions, None)

    @classmethod
    @asynccontextmanager
    async def open(
        cls, connection: Connection, origin: str, partitions: int | None, replication: int | None
    ) -> AsyncIterator["Seeding"]:
        """Creates the topics that are missing."""
        topics, shapes = Topics(connection.prefix), await ensure_topics(connection, partitions, replication)
        cluster = Cluster(connection, shapes)
        try:
            await cluster.start()
            yield cls(cluster, topics, shapes[topics.changelog].partitions, origin)
        finally:
            await cluster.stop()

    async def has_begun(self) -> bool:
        """Whether an earlier run began to write this same state."""
        return await self._settings.seeded_from() == self._origin

    async def begin(self) -> None:
        """Raises StateError unless the fleet is new, or holds an unfinished run of this same state."""
        if await self.has_begun():
            return
        await self._require_new()
        await self._settings.note_seeding(self._origin, finished=False)
        # A worker that starts now either sees that note, or has left its own.
        if await self._settings.has_had_workers():
            await self._settings.note_seeding(None)
            await self._require_new()

    async def write(self, number: int, records: Iterable[KeyValue]) -> None:
        """Stores all of one partition's records."""
        checkpoint = Checkpoint(uuid.uuid4().hex, self.partitions, position=0, parked={}, outboxes=[])
        for run in (records, [(CHECKPOINT_KEY, checkpoint.encode())]):
            for batch in in_batches(run, PART_BYTES):
                await self._cluster.append({(self._topics.changelog, number): build_batch(batch)}, _CHANNEL)

    async def finish(self) -> None:
        """Lets workers start."""
        await self._settings.note_seeding(self._origin, finished=True)

    async def _require_new(self) -> None:
        places = [(self._topics.changelog, number) for number in range(self.partitions)]
        ends = [await self._cluster.end_offset(place, _CHANNEL) for place in places]
        if any(ends) or await self._settings.has_had_workers():
            raise StateError(f"the gate {self._topics.prefix} on Kafka is in use: give a --prefix that no gate has had")
