"""One partition of the changelog, written by one worker at a time.

Taking over: claim a new epoch, write a fence with it, and read up to that fence. From the fence on, the partition's
leader refuses every earlier owner, so what was read is all there will ever be.

Committing: state, outbox and checkpoint go in one batch, which Kafka appends whole or not at all. Once Kafka has
acknowledged the batch, it goes to the tables. A commit too large for a batch is first written aside and marked as
spilled; whoever finds the mark finishes it.
"""

import time
import uuid
from collections.abc import Sequence

from phigate.streams.kafka import Topics
from phigate.streams.kafka.topics import MAX_BATCH_BYTES
from phigate.streams.worker.checkpoints import (
    SPILL_KEY,
    decode_versioned,
    encode_versioned,
    from_parts,
    in_batches,
    in_parts,
)
from phigate.streams.worker.internals.batches import KeyValue, Writer, build_batch, read_batches
from phigate.streams.worker.internals.cluster import Cluster, Fenced
from phigate.streams.worker.replica import Replica

BATCH_BYTES = MAX_BATCH_BYTES - 100_000
PART_BYTES = 4_000_000
_FENCE = b"#fence/"


class Changelog:
    """`replica` must be open."""

    def __init__(self, cluster: Cluster, topics: Topics, number: int, replica: Replica) -> None:
        self._cluster = cluster
        self._place = (topics.changelog, number)
        self._name = f"{topics.group}.{number}"
        self._replica = replica
        self._channel = ("commit", number)
        self._writer = Writer()
        self._sequence = 0

    async def take_over(self) -> None:
        """Shuts out every earlier owner, and applies what they stored. Raises `Fenced` if a later one does the same."""
        replica = self._replica
        self._writer = await self._cluster.claim(self._name, self._channel)
        key = b"%b%d" % (_FENCE, self._writer.producer_id)
        fence = encode_versioned({"epoch": self._writer.epoch, "owner": uuid.uuid4().hex})
        end = await self._write(build_batch([(key, fence)], self._writer, 0)) + 1
        self._sequence = 1
        await replica.catch_up(end)
        if replica.end != end or replica.store.get(key) != fence:
            raise Fenced
        await self._retire_other_producer_ids()
        if (spill := replica.store.get(SPILL_KEY)) is not None:
            parts = decode_versioned(spill)["parts"]
            await self._finish_spill(list(read_batches(from_parts(SPILL_KEY, parts, replica.store))), parts)

    async def commit(self, entries: Sequence[KeyValue]) -> None:
        """Stores all of `entries` or none. The last must be the checkpoint, if they have one."""
        self._replica.store.check()
        if len(batch := build_batch(entries, self._writer, self._sequence)) <= BATCH_BYTES:
            await self._append(entries, batch)
            return
        parts = in_parts(SPILL_KEY, batch, PART_BYTES)
        for part in parts:
            await self._append([part])
        await self._append([(SPILL_KEY, encode_versioned({"parts": len(parts)}))])
        await self._finish_spill(entries, len(parts))

    async def _finish_spill(self, entries: Sequence[KeyValue], parts: int) -> None:
        cleared = [SPILL_KEY, *(b"%b/%d" % (SPILL_KEY, index) for index in range(parts))]
        for run in in_batches(entries, PART_BYTES):
            await self._append(run)
        await self._append([(key, None) for key in cleared])

    async def _retire_other_producer_ids(self) -> None:
        """Kafka hands out a new producer id when a name was unclaimed for a week, or its epochs ran out.

        A new id does not shut out the holder of the old one, so this does, and the take-over starts again.
        """
        writers = {
            key: Writer(int(key.removeprefix(_FENCE)), decode_versioned(value)["epoch"] + 1)
            for key, value in self._replica.store.range(_FENCE, _FENCE + b"\xff")
        }
        others = {key: writer for key, writer in writers.items() if writer.producer_id != self._writer.producer_id}
        for key, writer in others.items():
            await self._write(build_batch([(key, None)], writer, 0))
        if others:
            raise Fenced

    async def _append(self, entries: Sequence[KeyValue], batch: bytes | None = None) -> None:
        sent_at, offset = time.time(), self._replica.end
        if await self._write(batch or build_batch(entries, self._writer, self._sequence)) != offset:
            raise Fenced
        self._sequence = (self._sequence + len(entries)) % 2**31
        self._replica.apply(entries, offset + len(entries), sent_at)

    async def _write(self, batch: bytes) -> int:
        return (await self._cluster.append({self._place: batch}, self._channel))[self._place]
