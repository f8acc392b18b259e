"""Gives a new gate the state of another, before its first worker starts."""

import uuid
from collections.abc import Iterable

from phigate.models.errors import StateError
from phigate.streams.kafka import Topics
from phigate.streams.worker.changelog import PART_BYTES
from phigate.streams.worker.checkpoints import CHECKPOINT_KEY, Checkpoint, in_batches
from phigate.streams.worker.internals.batches import KeyValue, build_batch
from phigate.streams.worker.internals.cluster import Cluster


async def seed(cluster: Cluster, topics: Topics, number: int, partitions: int, records: Iterable[KeyValue]) -> None:
    """Writes the core's records to an empty partition of the changelog. A worker refuses one that was broken off."""
    place, channel, end = (topics.changelog, number), ("seed", number), 0
    in_use = StateError(f"a worker has already used {topics.changelog}: give the new gate another --prefix")
    if await cluster.end_offset(place, channel):
        raise in_use

    async def append(run: list[KeyValue]) -> int:
        if (await cluster.append({place: build_batch(run)}, channel))[place] != end:
            raise in_use
        return end + len(run)

    for run in in_batches(records, PART_BYTES):
        end = await append(run)
    await append([(CHECKPOINT_KEY, Checkpoint(uuid.uuid4().hex, partitions, 0, {}, []).encode())])
