"""Builds and reads Kafka's record batches, with aiokafka's record classes."""

import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from aiokafka import errors
from aiokafka.consumer.fetcher import READ_COMMITTED, PartitionRecords
from aiokafka.record.default_records import DefaultRecordBatchBuilder, _DefaultRecordBatchPy
from aiokafka.record.memory_records import MemoryRecords, _MemoryRecordsPy

LOG_APPEND_TIME = 1
# A fetch's limit counts compressed bytes, which can stand for a thousand times as many.
UNPACKED_BYTES = 8 << 20

KeyValue = tuple[bytes, bytes | None]
"""A key, and its value or None for a tombstone."""


class Record(Protocol):
    offset: int
    timestamp: int
    timestamp_type: int
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes | None]]


class Writer(NamedTuple):
    """A partition's leader refuses a batch from an older epoch than it has seen with this producer id."""

    producer_id: int = -1
    epoch: int = -1


ANYONE = Writer()


class DamagedBatch(Exception):
    """A stored batch fails its checksum."""


def build_batch(
    entries: Iterable[KeyValue], writer: Writer = ANYONE, sequence: int = -1, header: str | None = None
) -> bytes:
    """One record batch, which Kafka appends whole or not at all."""
    builder = DefaultRecordBatchBuilder(2, 0, 0, writer.producer_id, writer.epoch, sequence, 2**31 - 1)
    append, now, headers = builder.append, int(time.time() * 1000), [(header, b"")] if header else []
    for index, (key, value) in enumerate(entries):
        append(index, now, key, value, headers)
    return bytes(builder.build())


def read_batches(batches: bytes) -> Iterator[KeyValue]:
    """The entries of batches from `build_batch`, laid end to end."""
    stored = MemoryRecords(batches)
    try:
        while stored.has_next():
            batch = stored.next_batch()
            if not batch.validate_crc():
                raise DamagedBatch
            yield from ((record.key, record.value) for record in batch)
    except errors.CorruptRecordException as error:
        raise DamagedBatch from error


class _Records(PartitionRecords):  # type: ignore[misc]
    """Skips aborted transactions and markers as the consumer does, without copying each record into a dataclass."""

    def _consumer_record(self, tp: Any, record: Record) -> Record:
        return record


def unpack(batches: bytes, aborted: Any, offset: int) -> tuple[list[Record], int]:
    """The committed records of a fetch from `offset` on, and the offset to fetch next.

    It stops after the batch with which they reach UNPACKED_BYTES.
    """
    try:
        return _unpack(MemoryRecords(batches), aborted, offset)
    except UnicodeDecodeError:
        return _unpack(_LenientBatches(batches), aborted, offset)


def _unpack(batches: Any, aborted: Any, offset: int) -> tuple[list[Record], int]:
    first, records = _FirstBatches(batches), []
    found = _Records(None, first, aborted, offset, None, None, True, READ_COMMITTED)
    for record in found._records_iterator:
        records.append(record)
        first.room -= len(record.value or b"")
    return records, found.next_fetch_offset


class _FirstBatches:
    def __init__(self, batches: Any) -> None:
        self._batches = batches
        self.next_batch = batches.next_batch
        self.room = UNPACKED_BYTES

    def has_next(self) -> bool:
        return self.room > 0 and self._batches.has_next()


class _LenientBatches(_MemoryRecordsPy):  # type: ignore[misc]
    """Kafka stores a header whose name is not UTF-8, and aiokafka cannot read past it. This can, more slowly."""

    def next_batch(self) -> Any:
        batch = _LenientBatch(self._next_slice)
        self._cache_next()
        return batch


class _LenientBatch(_DefaultRecordBatchPy):  # type: ignore[misc]
    def __iter__(self) -> Any:
        super().__iter__()
        self._buffer: bytes = _LenientBytes(self._buffer)
        return self


class _LenientBytes(bytes):
    def __getitem__(self, at: Any) -> Any:
        part = super().__getitem__(at)
        return _LenientBytes(part) if isinstance(at, slice) else part

    def decode(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return super().decode(encoding, errors)
