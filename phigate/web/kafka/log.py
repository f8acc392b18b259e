"""The events and output topics of the whole gate, read as one log."""

import asyncio
import time
import zlib
from typing import Any, NamedTuple

from phigate.streams.kafka import Connection, Topics
from phigate.streams.worker.internals.batches import Record
from phigate.streams.worker.internals.cluster import Cluster, OutOfRange, Place
from phigate.web.log import Logged, LogReplaced, LogTopic, Stretch

# Events come first, so that a stretch which reaches the end holds the action of nearly every decision in it.
_KINDS: tuple[LogTopic, ...] = ("events", "decisions", "coherence", "rejects")
_STRETCH_BYTES = 4 << 20
_LEAST_FETCH_BYTES = 64 << 10
_CONNECTION = "log"


class _Mark(NamedTuple):
    """Where a partition is read next, and the last record read there, which tells a topic that was created again."""

    offset: int = 0
    last_offset: int | None = None
    last_checksum: int | None = None
    is_past_a_loss: bool = False
    """Retention removed records just before those that this mark came with."""


class KafkaLog:
    """Its cursor holds a mark for each partition of each topic. It connects at its first read."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._topics = Topics(connection.prefix)
        self._cluster: Cluster | None = None

    async def read(self, cursor: Any) -> Stretch:
        marks = {name: _Mark(*mark) for name, mark in (cursor or {}).items()}
        cluster = self._cluster or await self._connect(marks)
        places = self._places(cluster)
        share = max(_STRETCH_BYTES // max(len(places), 1), _LEAST_FETCH_BYTES)
        fetches = (_fetch(cluster, place, marks.get(name, _Mark()), share) for name, (_, place) in places.items())
        logged: list[Logged] = []
        losses = []
        is_last = bool(places)
        for (name, (kind, _)), (records, mark, end) in zip(places.items(), await asyncio.gather(*fetches), strict=True):
            logged += [Logged(kind, record.timestamp / 1000, record.value) for record in records if record.value]
            if mark.is_past_a_loss and kind != "coherence":
                losses.append(records[0].timestamp / 1000 if records else time.time())
            marks[name] = mark._replace(is_past_a_loss=False)
            is_last &= mark.offset >= end
        return Stretch(logged, {name: list(mark) for name, mark in marks.items()}, is_last, max(losses, default=None))

    async def close(self) -> None:
        if self._cluster is not None:
            await self._cluster.stop()

    async def _connect(self, marks: dict[str, _Mark]) -> Cluster:
        cluster = Cluster(self._connection, map(self._topics.name, _KINDS))
        try:
            await cluster.start()
            for name, (_, place) in self._places(cluster).items():
                await _require_same_topic(cluster, place, marks.get(name, _Mark()))
        except BaseException:
            await cluster.stop()
            raise
        self._cluster = cluster
        return cluster

    def _places(self, cluster: Cluster) -> dict[str, tuple[LogTopic, Place]]:
        return {
            f"{kind}/{number}": (kind, (self._topics.name(kind), number))
            for kind in _KINDS
            for number in range(cluster.partition_count(self._topics.name(kind)))
        }


async def _fetch(cluster: Cluster, place: Place, mark: _Mark, max_bytes: int) -> tuple[list[Record], _Mark, int]:
    try:
        records, offset, end = await cluster.fetch(place, mark.offset, max_bytes, _CONNECTION)
    except OutOfRange:
        if (first := await cluster.first_offset(place, _CONNECTION)) <= mark.offset:
            raise LogReplaced(f"{place[0]} ends before offset {mark.offset}") from None
        return await _fetch(cluster, place, _Mark(first, is_past_a_loss=True), max_bytes)
    if not records:
        return records, mark._replace(offset=offset), end
    return records, _Mark(offset, records[-1].offset, _checksum(records[-1]), mark.is_past_a_loss), end


async def _require_same_topic(cluster: Cluster, place: Place, mark: _Mark) -> None:
    if mark.last_offset is None:
        return
    records, _, _ = await _fetch(cluster, place, _Mark(mark.last_offset), 1)
    if records and records[0].offset == mark.last_offset and _checksum(records[0]) != mark.last_checksum:
        raise LogReplaced(f"{place[0]} holds another record at offset {mark.last_offset}")


def _checksum(record: Record) -> int:
    return zlib.crc32(b"%d %b" % (record.timestamp, record.value or b""))
