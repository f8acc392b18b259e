"""The worker's own records in a partition's changelog. Their keys start with `#`, and the engine's with `[`."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Self

import orjson

from phigate.models.errors import StateError
from phigate.streams.worker.internals.batches import KeyValue

FORMAT = 1
COMMIT_KEY = b"#commit"
# What a record adds to its key and value in a batch, at most.
_RECORD_OVERHEAD = 48


class Commit(NamedTuple):
    """How far the state beside it has come. It is the last record of the batch that holds that state."""

    lineage: str
    """Tells this changelog from an earlier one of the same name."""
    partitions: int
    position: int
    """Every event before this offset is applied, except those of the parked worlds."""
    parked: dict[str, int]
    """The offset of the first event not applied, for each world that waits for text scores."""
    outboxes: list[tuple[int, int]]
    """The slot and number of parts of each outbox that may be unpublished, oldest first."""

    @property
    def first_unapplied(self) -> int:
        return min(self.parked.values(), default=self.position)

    def encode(self) -> bytes:
        return encode_versioned(self._asdict())

    @classmethod
    def decode(cls, stored: bytes) -> Self:
        fields = decode_versioned(stored)
        return cls(*(fields[name] for name in cls._fields))


def encode_versioned(fields: dict[str, Any]) -> bytes:
    return orjson.dumps({"format": FORMAT, **fields})


def decode_versioned(stored: bytes) -> dict[str, Any]:
    fields: dict[str, Any] = orjson.loads(stored)
    if fields["format"] > FORMAT:
        raise StateError(
            f"the stored state has format {fields['format']}, and this release reads up to {FORMAT}: upgrade phigate"
        )
    return fields


def size_of(entry: KeyValue) -> int:
    return len(entry[0]) + len(entry[1] or b"") + _RECORD_OVERHEAD


def in_batches(entries: Iterable[KeyValue], limit: int) -> Iterator[list[KeyValue]]:
    """The entries in order, in runs of at most `limit` bytes. A larger entry is a run of its own."""
    run: list[KeyValue] = []
    size = 0
    for entry in entries:
        size += (added := size_of(entry))
        if size > limit and run:
            yield run
            run, size = [], added
        run.append(entry)
    if run:
        yield run


def in_parts(prefix: bytes, value: bytes, limit: int) -> list[KeyValue]:
    """A value of any size, as numbered records."""
    starts = range(0, len(value), limit)
    return [(b"%b/%d" % (prefix, index), value[start : start + limit]) for index, start in enumerate(starts)]


def from_parts(prefix: bytes, count: int, stored: dict[bytes, bytes]) -> bytes:
    return b"".join(stored[b"%b/%d" % (prefix, index)] for index in range(count))


def outbox_key(slot: int) -> bytes:
    return b"#outbox/%d" % slot
