"""An ordered map of bytes, and a view of one that holds writes back until they are durable."""

from collections.abc import Iterable, Iterator
from heapq import merge
from typing import Protocol

from sortedcontainers import SortedSet

from phigate.models.errors import StateError

Change = tuple[bytes, bytes | None]
"""A key, and its new value or None if the record is gone."""


class StoreError(StateError):
    """A store cannot be read or written. That is no fault of the event being decided."""


class DamagedStore(StoreError):
    """A store does not hold what was written to it."""


class Readable(Protocol):
    """What the core needs of a store that someone else writes, such as a worker's tables on disk."""

    def get(self, key: bytes) -> bytes | None:
        """The value of a key, if it has one."""

    def range(self, start: bytes, stop: bytes, *, reverse: bool = False) -> Iterator[tuple[bytes, bytes]]:
        """The records with start <= key < stop, in the order of their keys."""


class Store(Readable, Protocol):
    """Records in the order of their keys."""

    def put(self, key: bytes, value: bytes) -> None:
        """Adds or replaces a record."""

    def delete(self, key: bytes) -> None:
        """Removes a record, if there is one."""


def write(store: Store, changes: Iterable[Change]) -> None:
    """Applies changes in order."""
    for key, value in changes:
        if value is None:
            store.delete(key)
        else:
            store.put(key, value)


class DictStore:
    """The store of replay and of the local gate."""

    def __init__(self) -> None:
        self._records: dict[bytes, bytes] = {}
        self._sorted = SortedSet()
        self._unsorted: set[bytes] = set()
        """The keys that came since the last range. Sorting waits for one, as many runs never ask."""

    def get(self, key: bytes) -> bytes | None:
        return self._records.get(key)

    def put(self, key: bytes, value: bytes) -> None:
        if key not in self._records:
            self._unsorted.add(key)
        self._records[key] = value

    def delete(self, key: bytes) -> None:
        if self._records.pop(key, None) is not None:
            self._unsorted.discard(key)
            self._sorted.discard(key)

    def range(self, start: bytes, stop: bytes, *, reverse: bool = False) -> Iterator[tuple[bytes, bytes]]:
        self._sorted.update(self._unsorted)
        self._unsorted.clear()
        return ((key, self._records[key]) for key in self._sorted.irange(start, stop, (True, False), reverse))


Layer = dict[bytes, bytes | None]


class Layers:
    """A store seen through the writes that have not reached it.

    From the top: a savepoint's writes if one is open, the writes since the last commit, the commits in flight, the
    store. A read takes the first that knows the key, and rolling back is dropping a layer.
    """

    __slots__ = ("_below", "_store", "top")

    def __init__(self, store: Readable) -> None:
        self.top: Layer = {}
        self._below: list[Layer] = []
        """Newest first."""
        self._store = store

    def get(self, key: bytes) -> bytes | None:
        if key in self.top:
            return self.top[key]
        for layer in self._below:
            if key in layer:
                return layer[key]
        return self._store.get(key)

    def put(self, key: bytes, value: bytes) -> None:
        self.top[key] = value

    def delete(self, key: bytes) -> None:
        self.top[key] = None

    def range(self, start: bytes, stop: bytes, *, reverse: bool = False) -> Iterator[tuple[bytes, bytes]]:
        written = self.written(start, stop)
        stored = self._store.range(start, stop, reverse=reverse)
        if not written:
            return stored
        live = sorted(((key, value) for key, value in written.items() if value is not None), reverse=reverse)
        return merge(live, (record for record in stored if record[0] not in written), reverse=reverse)

    def written(self, start: bytes, stop: bytes) -> Layer:
        """The writes in a range that have not reached the store."""
        layers = (*reversed(self._below), self.top)
        return {key: value for layer in layers for key, value in layer.items() if start <= key < stop}

    @property
    def settled(self) -> bool:
        """Whether every write has reached the store."""
        return not (self.top or self._below)

    def push(self) -> Layer:
        """Starts a new layer, and returns the one that it covers."""
        covered, self.top = self.top, {}
        self._below.insert(0, covered)
        return covered

    def pop(self) -> Layer:
        """Takes back the last `push`, and returns the writes that are thereby dropped."""
        dropped, self.top = self.top, self._below.pop(0)
        return dropped

    def settle(self) -> None:
        """The oldest layer has reached the store."""
        self._below.pop()
