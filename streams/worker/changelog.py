"""One partition of the changelog, written by one worker at a time.

Taking over: claim a new epoch, write a fence with it, and read up to that fence. From the fence on, the partition's
leader refuses every earlier owner, so what was read is all there will ever be.

Committing: state, outbox and commit record go in one batch, which Kafka appends whole or not at all. A commit too large
for a batch is first written aside and marked as spilled; whoever finds the mark finishes it.
"""

import uuid
from collections.abc import Iterable, Sequence

from phigate.models.errors import StateError
from phigate.streams.kafka import Topics
from phigate.streams.kafka.topics import MAX_BATCH_BYTES
from phigate.streams.worker.commits import (
    COMMIT_KEY,
    Commit,
    decode_versioned,
    encode_versioned,
    from_parts,
    in_batches,
    in_parts,
    size_of,
)
from phigate.streams.worker.internals.batches import KeyValue, Writer, build_batch, read_batches
from phigate.streams.worker.internals.cluster import Cluster, Fenced, OutOfRange
from phigate.streams.worker.snapshots import Snapshot

BATCH_BYTES = MAX_BATCH_BYTES - 100_000
PART_BYTES = 4_000_000
_FETCH_BYTES = 2 << 20
_FENCE = b"#fence/"
_SPILL = b"#spill"

Image = dict[bytes, bytes]
"""The latest value of every key."""


class Changelog:
    def __init__(self, cluster: Cluster, topics: Topics, number: int) -> None:
        self._cluster = cluster
        self._place = (topics.changelog, number)
        self._name = f"{topics.group}.{number}"
        self.channel = ("commit", number)
        self._writer = Writer()
        self._sequence = 0
        self.end = 0
        """The offset that the next record gets, unless someone else has written."""
        self.fence: KeyValue = (_FENCE, None)
        self.records_read = 0

    async def take_over(self, snapshot: Snapshot | None) -> Image:
        """Shuts out every earlier owner, and returns what they stored. Raises `Fenced` if a later one does the same."""
        self._writer = await self._cluster.claim(self._name, self.channel)
        self.fence = fence = self._new_fence()
        self.end = await self._write([fence], self._writer, 0) + 1
        self._sequence = 1
        image = await self._read_after(snapshot) or await self._read({}, await self._first_offset())
        if image.get(fence[0]) != fence[1]:
            raise Fenced
        await self._retire_other_producer_ids(image)
        if _SPILL in image:
            parts = decode_versioned(image[_SPILL])["parts"]
            spilled = list(read_batches(from_parts(_SPILL, parts, image)))
            _apply(image, await self._finish_spill(spilled, parts))
        return image

    async def commit(self, entries: Sequence[KeyValue]) -> None:
        """Stores all of `entries` or none. The last must be the commit record."""
        if sum(map(size_of, entries)) <= BATCH_BYTES:
            await self._append(entries)
            return
        parts = in_parts(_SPILL, build_batch(entries), PART_BYTES)
        for part in parts:
            await self._append([part])
        await self._append([(_SPILL, encode_versioned({"parts": len(parts)}))])
        await self._finish_spill(entries, len(parts))

    async def _finish_spill(self, entries: Sequence[KeyValue], parts: int) -> list[KeyValue]:
        cleared: list[KeyValue] = [(_SPILL, None), *((b"%b/%d" % (_SPILL, index), None) for index in range(parts))]
        for run in in_batches(entries[:-1], PART_BYTES):
            await self._append(run)
        await self._append([*cleared, entries[-1]])
        return [*entries, *cleared]

    def _new_fence(self) -> KeyValue:
        key = b"%b%d" % (_FENCE, self._writer.producer_id)
        return key, encode_versioned({"epoch": self._writer.epoch, "owner": uuid.uuid4().hex})

    async def _retire_other_producer_ids(self, image: Image) -> None:
        """Kafka hands out a new producer id when a name was unclaimed for a week, or its epochs ran out.

        A new id does not shut out the holder of the old one, so this does, and the take-over starts again.
        """
        fences = {key: decode_versioned(value)["epoch"] for key, value in image.items() if key.startswith(_FENCE)}
        writers = {key: Writer(int(key.removeprefix(_FENCE)), epoch + 1) for key, epoch in fences.items()}
        others = {key: writer for key, writer in writers.items() if writer.producer_id != self._writer.producer_id}
        for key, writer in others.items():
            await self._write([(key, None)], writer, 0)
        if others:
            raise Fenced

    async def _append(self, entries: Sequence[KeyValue]) -> None:
        if await self._write(entries, self._writer, self._sequence) != self.end:
            raise Fenced
        self._sequence = (self._sequence + len(entries)) % 2**31
        self.end += len(entries)

    async def _write(self, entries: Sequence[KeyValue], writer: Writer, sequence: int) -> int:
        offsets = await self._cluster.append({self._place: build_batch(entries, writer, sequence)}, self.channel)
        return offsets[self._place]

    async def _first_offset(self) -> int:
        return await self._cluster.first_offset(self._place, self.channel)

    async def _read_after(self, snapshot: Snapshot | None) -> Image | None:
        """Brings a snapshot up to date, unless the changelog does not bear it out."""
        if snapshot is None or not await self._first_offset() < snapshot.end < self.end:
            return None
        claimed = Commit.decode(snapshot.image.pop(COMMIT_KEY))
        # The snapshot's last record is a commit. Compaction leaves either that one or a later one.
        image = await self._read(snapshot.image, snapshot.end - 1)
        found = Commit.decode(image[COMMIT_KEY]) if COMMIT_KEY in image else None
        return image if found and found.lineage == claimed.lineage and found.position >= claimed.position else None

    async def _read(self, image: Image, offset: int) -> Image:
        while offset < self.end:
            try:
                records, offset, _ = await self._cluster.fetch(
                    self._place, offset, _FETCH_BYTES, self.channel, wait=True
                )
            except OutOfRange:
                raise StateError(f"{self._place[0]} lost records while partition {self._place[1]} was read") from None
            _apply(image, [(record.key or b"", record.value) for record in records if record.offset < self.end])
            self.records_read += len(records)
        return image


def _apply(image: Image, entries: Iterable[KeyValue]) -> None:
    for key, value in entries:
        if value is None:
            image.pop(key, None)
        else:
            image[key] = value
