"""One partition's tables on this worker: its changelog, applied up to some offset.

The tables take only records that Kafka has acknowledged, and each write carries the offset that it reaches. So they are
never ahead, and after any crash the changelog's tail brings them up to date. Tables that are damaged, or that the
changelog does not bear out, are deleted and built again.

A *standby* keeps reading the tail. It also keeps an engine in step with the tables, with the busy and the large worlds
in memory, so that it can take over without loading them.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Coroutine, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from phigate.models.errors import StateError
from phigate.scoring.engine import Engine
from phigate.streams.disk import DiskStore, table_of
from phigate.streams.kafka import Topics
from phigate.streams.kafka.topics import TOMBSTONE_SECONDS
from phigate.streams.worker.checkpoints import (
    CHECKPOINT_KEY,
    FORMAT,
    SPILL_KEY,
    Checkpoint,
    decode_versioned,
    encode_versioned,
    lost_state,
)
from phigate.streams.worker.internals.batches import KeyValue, Record
from phigate.streams.worker.internals.cluster import Cluster, OutOfRange
from phigate.streams.worker.internals.tables import StateTables
from phigate.streams.worker.placement import HEAVY_RECORDS
from phigate.streams.worker.snapshots import read_snapshot

log = logging.getLogger(__name__)

T = TypeVar("T")
# Tables that are further behind could miss a deletion whose tombstone compaction has dropped.
MAX_AGE_SECONDS = TOMBSTONE_SECONDS / 2
# A standby applies many commits in one write, and a record that each of them changed only once.
FOLLOW_SECONDS = 0.05
_FETCH_BYTES = 1 << 20
_OFFSET_KEY = b"#offset"
_AHEAD, _DIVERGED = "they are ahead of the changelog", "their last record is not the changelog's"


class _Stale(Exception):
    """The tables are not those of this changelog."""


class Replica:
    """`snapshot` is where the release of format 1 would have left this partition's state."""

    def __init__(
        self,
        cluster: Cluster,
        topics: Topics,
        tables: StateTables,
        number: int,
        operator_key: str | None = None,
        snapshot: Path | None = None,
    ) -> None:
        self._cluster = cluster
        self._topics = topics
        self._tables = tables
        self._number = number
        self._place = (topics.changelog, number)
        self._channel = ("follow", number)
        self._operator_key = operator_key
        self._snapshot = snapshot
        self._store: DiskStore | None = None
        self._as_of = 0.0
        """The records from `end` on were written after this time."""
        self._changed: set[bytes] = set()
        self._standing_by = False
        self.engine: Engine | None = None
        """It follows the tables. Whoever steps it takes it away, and puts it back only with all its changes stored."""
        self.end = 0
        """The offset of the first record that is not applied."""
        self.lag = 0
        """How many records a standby is behind."""
        self.records_read = 0
        self.losses = 0
        """How often the tables held records that Kafka had acknowledged and no longer has."""

    @property
    def store(self) -> DiskStore:
        assert self._store is not None
        return self._store

    @property
    def is_warm(self) -> bool:
        """Whether a standby could take over within about a second."""
        return self._standing_by and self.lag < HEAVY_RECORDS

    def checkpoint(self) -> Checkpoint | None:
        stored = self.store.get(CHECKPOINT_KEY)
        return None if stored is None else Checkpoint.decode(stored)

    async def open(self) -> None:
        """Raises StateError, and leaves the tables as they are, if the changelog has lost its oldest records."""
        await self._require_whole_changelog()
        self.records_read = 0
        if self._store is None:
            await _uninterrupted(self._open_store())

    def close(self) -> None:
        if self._store is not None:
            self._tables.close(self._number, self._store)
        self._store, self.engine = None, None
        self._standing_by = False
        self._changed.clear()
        self._cluster.hang_up(self._channel)

    def erase(self) -> None:
        self.close()
        self._tables.erase(self._number)

    def apply(self, entries: Sequence[KeyValue], end: int, as_of: float) -> None:
        """Writes records that Kafka has acknowledged, and the offset after them, in one batch."""
        self._as_of = max(self._as_of, as_of)
        offset = {"end": end, "asOf": self._as_of, "topic": self._cluster.topic_id(self._topics.changelog)}
        self.store.write([*entries, (_OFFSET_KEY, encode_versioned(offset))])
        self.end = end
        if self.engine is not None:
            self._changed.update([key for key, _ in entries if table_of(key) == "worlds"])

    async def catch_up(self, end: int) -> None:
        """Applies the changelog up to at least this offset, which is past any that the tables should have reached."""
        self._standing_by = False
        if self.end >= end:
            await self._start_again(_AHEAD)
        await self._read(verifying=True)
        while self.end < end:
            await self._read()

    async def follow(self) -> None:
        """Keeps the tables and the engine up to date, until cancelled."""
        at_end = await self._read(verifying=True)
        while True:
            # Only at the changelog's end is the state whole: compaction has removed what later records replace.
            if at_end and self.store.get(SPILL_KEY) is None:
                if (checkpoint := self.checkpoint()) is not None and checkpoint.format == FORMAT:
                    await self.warm_engine()
                    if not self._standing_by:
                        self._standing_by = True
                        log.info("standing by", extra={"partition": self._number, "records": self.records_read})
                await asyncio.sleep(FOLLOW_SECONDS)
            at_end = await self._read()

    async def warm_engine(self) -> Engine:
        """The engine, in step with the tables and with the worlds in memory that are slow to load."""
        return await _uninterrupted(self._warm_engine())

    async def _warm_engine(self) -> Engine:
        changed, self._changed = self._changed, set()
        if self.engine is None:
            opening = partial(Engine, operator_key=self._operator_key, store=self.store, partitioned=True)
            self.engine = await in_thread(opening)
            wanted = self.engine.worlds.large()
        else:
            wanted = self.engine.follow(changed, self._as_of)
        for name in wanted:
            await in_thread(partial(self.engine.worlds.find, name))
        return self.engine

    async def _open_store(self) -> None:
        self._store = await self._tables.open(self._number)
        self.end, self._as_of = 0, time.time()
        if (stored := self._store.get(_OFFSET_KEY)) is not None:
            fields = decode_versioned(stored)
            self.end, self._as_of = fields["end"], fields["asOf"]
            if fields["topic"] != self._cluster.topic_id(self._topics.changelog):
                await self._start_again("they belong to another changelog")
        elif self._snapshot is not None:
            await self._import_snapshot(self._snapshot)

    async def _read(self, *, verifying: bool = False) -> bool:
        """Applies the next records, and returns whether they were the last.

        With `verifying`, it begins one record early, to see that the tables hold what the changelog has there.
        """
        offset = self.end - 1 if verifying and self.end else self.end
        try:
            records, after, end = await self._cluster.fetch(
                self._place, offset, _FETCH_BYTES, self._channel, wait=not verifying
            )
            self._require_continuation(records, offset, after)
        except OutOfRange:
            await self._require_whole_changelog()
            await self._start_again(_AHEAD)
            return False
        except _Stale as stale:
            await self._start_again(str(stale))
            return False
        if after > self.end:
            entries = {record.key or b"": record.value for record in records}
            self.apply(list(entries.items()), after, records[-1].timestamp / 1000 if records else 0.0)
            self.records_read += len(records)
        self.lag = max(0, end - self.end)
        return not self.lag

    def _require_continuation(self, records: list[Record], offset: int, after: int) -> None:
        if self.end and len(records) < after - offset and time.time() - self._as_of > MAX_AGE_SECONDS:
            raise _Stale("compaction may have removed a deletion that they lack")
        if records and records[0].offset < self.end and self.store.get(records[0].key or b"") != records[0].value:
            raise _Stale(_DIVERGED)
        latest = next((record.value for record in reversed(records) if record.key == CHECKPOINT_KEY), None)
        if latest and (own := self.checkpoint()) is not None and Checkpoint.decode(latest).lineage != own.lineage:
            raise _Stale("they belong to another changelog")

    async def _start_again(self, reason: str) -> None:
        log.warning("rebuilding the tables", extra={"partition": self._number, "reason": reason})
        self.losses += reason in (_AHEAD, _DIVERGED)
        self.erase()
        await _uninterrupted(self._open_store())

    async def _require_whole_changelog(self) -> None:
        """Compaction never moves a partition's first offset. Retention and kafka-delete-records do."""
        if first := await self._cluster.first_offset(self._place, self._channel):
            what = f"partition {self._number} of {self._topics.changelog} has lost its records before offset {first}"
            raise lost_state(self._topics, what)

    async def _import_snapshot(self, path: Path) -> None:
        if (snapshot := await in_thread(lambda: read_snapshot(path))) is not None:
            self._as_of = 0.0
            self.apply(snapshot.entries, snapshot.end, snapshot.as_of)
            log.info("imported a snapshot", extra={"partition": self._number, "records": len(snapshot.entries)})
        self._snapshot = None
        with contextlib.suppress(OSError):
            await in_thread(path.unlink)


async def in_thread(work: Callable[[], T]) -> T:
    """Runs work on the tables beside the other partitions' decisions."""
    return await _uninterrupted(asyncio.to_thread(work))


async def _uninterrupted(work: Coroutine[None, None, T]) -> T:
    """A thread cannot be stopped, so a cancellation waits for it. Else the tables could be closed under it."""
    task = asyncio.create_task(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        with contextlib.suppress(StateError):
            await task
        raise
