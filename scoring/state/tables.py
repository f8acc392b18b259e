"""A world's tables: records that live in the store, and are in memory only while they are in use.

`get` gives a live object, the same one while it is cached. Whoever changes it calls `put` in the same step, and keeps
no reference to it or to the table beyond that step. A record is encoded once for each commit, however often it was
put. `get` and `put` are for the hot path; `items` and `find` read the store in order, and cost far more.

A record is gone for readers at the moment of its expiry. It leaves the store a little later, through an index that
orders a world's records by the minute in which they expire. A record with no expiry stays, however idle its world is.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from math import inf
from typing import Any, Generic, TypeVar, get_args

import orjson

from phigate.models.policy.model import Retention
from phigate.scoring.state.encoding import FORMAT, Row, encode, fields_of, ordered, span
from phigate.scoring.state.specs import Parts, RecordKey, TableSpec, Window, spec_named
from phigate.scoring.state.store import Layers

R = TypeVar("R")

SWEEP_SECONDS = 60
SWEPT_AT_ONCE = 1_000
"""The most records that one step removes, so that a step after a long pause stays short."""

_EXPIRY = "expiry"
_COUNT = "count"
_NOTHING = (FORMAT,)
_BYTES_OF_A_MISS = 50
_ordered_minute = lru_cache(maxsize=64)(ordered)


class Table(Generic[R]):
    """One world's records of one kind."""

    __slots__ = ("_count", "_dirty", "_indexed", "_indexes", "_live", "_spec", "_tables")

    def __init__(self, spec: TableSpec[R], tables: "Tables") -> None:
        self._spec = spec
        self._tables = tables
        self._indexes = [(f"{spec.name}/{index}", place_of) for index, place_of in spec.indexes.items()]
        self._live: dict[RecordKey, R | None] = {}
        self._indexed: dict[RecordKey, list[tuple[Any, ...]]] = {}
        """The index entries that the store has for each cached record. A record that it lacks is not here."""
        self._dirty: dict[RecordKey, None] = {}
        self._count: int | None = None

    def get(self, key: RecordKey) -> R | None:
        """The record, unless there is none or it has expired."""
        record = self._live[key] if key in self._live else self._read(key)
        if record is None or self._spec.expiry is None:
            return record
        expiry, tables = self._spec.expiry(record), self._tables
        return None if expiry is not None and expiry[0] < tables.now - tables.windows[expiry[1]] else record

    def peek(self, key: RecordKey) -> R | None:
        """The record, even if it has expired, as long as it has not left the store."""
        return self._live[key] if key in self._live else self._read(key)

    def put(self, key: RecordKey, record: R | None) -> None:
        """Adds or replaces a record, or notes that it has changed."""
        before = self._live[key] if key in self._live else self._read(key)
        if (before is None) != (record is None) and self._spec.counted:
            self._count = self.count + (1 if before is None else -1)
        self._live[key] = record
        self._dirty[key] = None

    def delete(self, key: RecordKey) -> None:
        """Removes a record, if there is one."""
        self.put(key, None)

    @property
    def count(self) -> int:
        """How many records a `counted` table has, with those that have expired and not yet left the store."""
        if self._count is None:
            stored = self._tables.layers.get(orjson.dumps((self._tables.world, _COUNT, self._spec.name)))
            self._count = 0 if stored is None else fields_of(stored)[0]
        return self._count

    def items(self, *prefix: str | int, reverse: bool = False) -> Iterator[tuple[Any, R]]:
        """The keys and records whose key begins with these parts, in order. Use it up within the step."""
        for stored, _ in self._range(span(self._tables.world, self._spec.name, *prefix), reverse):
            parts = orjson.loads(stored)[2:]
            if (record := self.get(key := _key_of(parts if len(parts) > 1 else parts[0]))) is not None:
                yield key, record

    def find(
        self, index: str, *prefix: str | int, reverse: bool = False, after: Parts | None = None
    ) -> Iterator[tuple[Any, R]]:
        """As `items`, in the order of an index. `after` is the place in the index of the last record of a page."""
        for key in self.keys(index, *prefix, reverse=reverse, after=after):
            if (record := self.get(key)) is not None:
                yield key, record

    def keys(self, index: str, *prefix: str | int, reverse: bool = False, after: Parts | None = None) -> Iterator[Any]:
        """The keys alone, with those of records that have expired and not yet left the store."""
        name = self._tables.world, f"{self._spec.name}/{index}"
        start, stop = span(*name, *prefix)
        if after is not None:
            first, last = span(*name, *after)
            start, stop = (start, min(stop, first)) if reverse else (max(start, last), stop)
        for stored, _ in self._range((start, stop), reverse):
            yield _key_of(orjson.loads(stored)[-1])

    def add(self, key: RecordKey, record: R) -> None:
        """Stores a record as a new one, with its index entries and its count, whatever the store has under its key."""
        self._live[key] = None
        self.put(key, record)

    def take(self, key: RecordKey) -> R | None:
        """Removes a record, and returns it even if it has expired."""
        record = self.peek(key)
        self.delete(key)
        return record

    def add_changes(self, rows: list[Row]) -> None:
        """Adds what was put since the last call, with the index entries that come and go with it."""
        spec, world, indexed = self._spec, self._tables.world, self._indexed
        name = spec.name
        for key in self._dirty:
            record, old = self._live[key], indexed.get(key)
            stored = (world, name, *key) if type(key) is tuple else (world, name, key)
            if record is None:
                if old is not None:
                    rows += [(gone, None) for gone in (stored, *indexed.pop(key))]
                continue
            rows.append((stored, (FORMAT, *spec.encode(record))))
            new = indexed[key] = self._entries(key, record)
            if old is None:
                for entry in new:
                    rows.append((entry, _NOTHING))
            elif old != new:
                rows += [(entry, None) for entry in old if entry not in new]
                rows += [(entry, _NOTHING) for entry in new if entry not in old]
        if self._count is not None and self._dirty:
            rows.append(((world, _COUNT, name), (FORMAT, self._count) if self._count else None))
        self._dirty.clear()

    def _read(self, key: RecordKey) -> R | None:
        tables, name = self._tables, self._spec.name
        stored = tables.layers.get(
            orjson.dumps((tables.world, name, *key) if type(key) is tuple else (tables.world, name, key))
        )
        if stored is None:
            tables.cache.add(tables, _BYTES_OF_A_MISS)
            self._live[key] = None
            return None
        tables.cache.add(tables, len(stored))
        record = self._live[key] = self._spec.decode(*fields_of(stored))
        self._indexed[key] = self._entries(key, record)
        return record

    def _entries(self, key: RecordKey, record: R) -> list[tuple[Any, ...]]:
        spec, tables = self._spec, self._tables
        entries: list[tuple[Any, ...]] = []
        if spec.expiry is not None and (expiry := spec.expiry(record)) is not None:
            minute, window = expiry[0] // SWEEP_SECONDS, expiry[1]
            if minute < tables.first_minute[window]:
                tables.first_minute[window] = minute
            entries.append((tables.world, _EXPIRY, window, _ordered_minute(minute), spec.name, key))
        for index, place_of in self._indexes:
            if (place := place_of(record)) is not None:
                entries.append((tables.world, index, *place, key))
        return entries

    def _range(self, keys: tuple[bytes, bytes], reverse: bool) -> Iterator[tuple[bytes, bytes]]:
        self._tables.flush(only=self)
        return self._tables.layers.range(*keys, reverse=reverse)


class CacheSize:
    """Roughly the stored size of the records that the worlds of one store hold as objects."""

    __slots__ = ("_bytes", "_holders")

    def __init__(self) -> None:
        self._bytes = 0
        self._holders: set[Tables] = set()

    def add(self, tables: "Tables", size: int) -> None:
        """Counts what a world's tables have cached."""
        self._bytes += size
        self._holders.add(tables)

    def empty_if_over(self, limit: int) -> None:
        """Emptying it whole costs each busy record one more read, and saves keeping an order on every `get`."""
        if self._bytes > limit:
            while self._holders:
                self._holders.pop().uncache()
            self._bytes = 0


class Tables:
    """The tables of one world, over that world's view of the store."""

    def __init__(self, world: str, layers: Layers, cache: CacheSize, *, empty: bool = False) -> None:
        self.world = world
        self.layers = layers
        self.cache = cache
        self.is_new = empty
        """Whether the world has yet to be drained for the first time."""
        self.now = 0.0
        self.windows: dict[Window, float] = dict.fromkeys(get_args(Window), 0.0)
        self.first_minute: dict[Window, float] = dict.fromkeys(get_args(Window), inf if empty else 0)
        """By window, no entry of the expiry index is earlier than this."""
        self.backlog = False
        """Whether the last sweep left expired records for the next step."""
        self._by_spec: dict[TableSpec[Any], Table[Any]] = {}

    def table(self, spec: TableSpec[R]) -> Table[R]:
        """The world's records of one kind."""
        try:
            return self._by_spec[spec]
        except KeyError:
            return self._by_spec.setdefault(spec, Table(spec, self))

    def retain(self, retention: Retention) -> None:
        """Takes the windows of a policy."""
        self.windows = {window: getattr(retention, window) if window else 0.0 for window in self.windows}

    def flush(self, rows: list[Row] | None = None, *, only: Table[Any] | None = None) -> None:
        """Encodes what was put, and any other `rows` of the world, into the top layer.

        Within a step `only` one table is flushed, since the step may go on changing a record that it put in another.
        """
        rows = rows or []
        first = len(rows)
        for table in self._by_spec.values() if only is None else [only]:
            table.add_changes(rows)
        changes = list(encode(rows))
        self.layers.top.update(changes)
        if len(rows) > first:
            self.cache.add(self, sum([len(value) for _, value in changes[first:] if value]))

    def uncache(self) -> None:
        """Empties the cache, and drops what was put since the last `flush`."""
        self._by_spec.clear()

    def refresh(self) -> None:
        """The store has changed under these tables."""
        self.uncache()
        self.first_minute = dict.fromkeys(self.first_minute, 0)

    def sweep(self) -> list[tuple[TableSpec[Any], RecordKey, Any]]:
        """Removes and returns up to SWEPT_AT_ONCE records whose minute of expiry is over."""
        self.flush()
        swept: list[tuple[TableSpec[Any], RecordKey, Any]] = []
        self.backlog = False
        for window, seconds in self.windows.items():
            first, limit = self.first_minute[window], self.now // SWEEP_SECONDS + -seconds // SWEEP_SECONDS
            if first >= limit:
                continue
            start, stop = span(self.world, _EXPIRY, window, ordered(first))[0], span(self.world, _EXPIRY, window)[1]
            self.first_minute[window] = inf
            for stored, _ in islice(self.layers.range(start, stop), SWEPT_AT_ONCE + 1):
                *_, minute, name, key = orjson.loads(stored)
                if int(minute, 16) >= limit or len(swept) == SWEPT_AT_ONCE:
                    self.first_minute[window] = min(self.first_minute[window], int(minute, 16))
                    self.backlog |= int(minute, 16) < limit
                    break
                spec = spec_named(name)
                swept.append((spec, _key_of(key), self.table(spec).take(_key_of(key))))
        return swept


def _key_of(loaded: str | int | list[str | int]) -> RecordKey:
    return tuple(loaded) if isinstance(loaded, list) else loaded
