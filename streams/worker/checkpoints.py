"""The worker's own records in a partition's changelog. Their keys start with `#`, and the engine's with `[`."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Self

import orjson

from phigate.models.errors import StateError
from phigate.scoring.state.store import DamagedStore, Readable
from phigate.streams.kafka import Topics
from phigate.streams.worker.internals.batches import KeyValue

FORMAT = 2
CHECKPOINT_KEY = b"#commit"
SPILL_KEY = b"#spill"
# What a record adds to its key and value in a batch, at most.
_RECORD_OVERHEAD = 48


class Stepping(NamedTuple):
    """The offsets of the events that an owner is about to step, and how many owners have died on just these."""

    start: int
    stop: int
    deaths: int


class Checkpoint(NamedTuple):
    """How far the state beside it has come. It is the last record of the commit that holds that state."""

    lineage: str
    """Tells this changelog from an earlier one of the same name."""
    partitions: int
    position: int
    """Every event before this offset is applied, except those of the parked worlds."""
    parked: dict[str, int]
    """The offset of the first event not applied, for each world that waits for text scores."""
    outboxes: list[tuple[int, int]]
    """The slot and number of parts of each outbox that may be unpublished, oldest first."""
    events_id: str | None = None
    """Kafka's id of the topic in which `position` counts."""
    released: bool = True
    """Whether its owner stopped here of its own accord."""
    stepping: Stepping | None = None
    format: int = FORMAT

    @property
    def first_unapplied(self) -> int:
        return min(self.parked.values(), default=self.position)

    def encode(self) -> bytes:
        return orjson.dumps({**self._asdict(), "format": FORMAT}, default=tuple)

    @classmethod
    def decode(cls, stored: bytes) -> Self:
        found = cls(**decode_versioned(stored))
        return found._replace(stepping=found.stepping and Stepping(*found.stepping))


def lost_state(topics: Topics, what: str) -> StateError:
    """The error for state that no longer tells what the gate has decided."""
    return StateError(
        f"{what}, so the gate could allow what its lost state forbids: start a new gate with another --prefix, or "
        f"delete {topics.events}, {topics.changelog} and {topics.settings} to begin again with no state"
    )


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


def from_parts(prefix: bytes, count: int, store: Readable) -> bytes:
    parts = [store.get(b"%b/%d" % (prefix, index)) for index in range(count)]
    if None in parts:
        raise DamagedStore(f"the stored state lacks a part of {prefix.decode()}")
    return b"".join(filter(None, parts))


def outbox_key(slot: int) -> bytes:
    return b"#outbox/%d" % slot
