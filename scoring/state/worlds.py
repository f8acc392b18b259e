"""The worlds of one store: which exist, which are in memory, and what each has changed.

A world's claims, edges and running totals are in memory while it is in use. An idle world is only a line in the
directory, and is read from the store again when an event or a reader needs it. Being in memory or not never changes
what a world decides.
"""

from collections import OrderedDict, deque
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import orjson

from phigate.models.events import EVERY_WORLD
from phigate.models.messages import Band
from phigate.models.policy.model import Policy
from phigate.scoring import clock
from phigate.scoring.state import records
from phigate.scoring.state.encoding import EVERYTHING, FORMAT, Row, fields_of, span
from phigate.scoring.state.schedule import Schedule
from phigate.scoring.state.store import Change, Layers, Readable
from phigate.scoring.state.tables import CacheSize, Tables
from phigate.scoring.world.world import World

CACHED_BYTES = 2 << 20
"""The stored size of the table records that stay in memory as objects."""
IDLE_SECONDS = 600.0
CROWD = 1_024
"""With more worlds than this in memory, one leaves as soon as it has been idle for long beside its time to load."""
LARGE = 1 << 14
"""A world with this many attributes and edges stays in memory, since loading it would hold up the others."""
WARM = 1 << 8
"""A standby keeps a busy world of this size in memory, since loading all of them would hold up a takeover."""
SIZE_AT_ONCE = 1 << 13
"""How much one call may load or put under a new policy, as a sum of `Listing.size`."""

_IDLE_SECONDS_PER_RECORD = 0.01
_DIRECTORY = "worlds"


class Listing(NamedTuple):
    """What is known of a world without loading it."""

    wake: float
    """It wants no tick before this time."""
    generation: int | None
    """Which default policy it is under; None if it has its own."""
    band: Band | None
    size: int
    """Its attributes and edges, down to a power of two."""


class Allowance:
    """Picks the worlds that one call may go through whole. The first always fits, or a large one would wait forever."""

    def __init__(self) -> None:
        self._spent = 0

    def admits(self, size: int) -> bool:
        """Counts a world of this size, if it fits."""
        if self._spent and self._spent + size > SIZE_AT_ONCE:
            return False
        self._spent += size
        return True


class Worlds(Mapping[str, World]):
    """Every world but `*`, by name. `default_policy` gives the default policy of a generation.

    Unless `listed`, it starts with none of the store's worlds.
    """

    def __init__(self, store: Readable, default_policy: Callable[[int], Policy], *, listed: bool = True) -> None:
        self.listings: dict[str, Listing] = {}
        """As of the last `drain`, for the worlds that have changed since."""
        self.resident: OrderedDict[str, World] = OrderedDict()
        """Least recently used first."""
        self.changed: dict[str, World] = {}
        """The worlds that were stepped since the last `drain`, those that it ended and `*` included."""
        self.schedule = Schedule()
        self.now = 0.0
        self.drains = 0
        self._store = store
        self._default_policy = default_policy
        self._used: dict[str, float] = {}
        self._unsettled: dict[str, Layers] = {}
        self._in_flight: deque[list[str]] = deque()
        self._cache = CacheSize()
        for key, value in store.range(*span(EVERY_WORLD, _DIRECTORY)) if listed else ():
            self._list(orjson.loads(key)[2], value)

    def __getitem__(self, name: str) -> World:
        if (world := self.find(name)) is None:
            raise KeyError(name)
        return world

    def __contains__(self, name: object) -> bool:
        return name in self.listings

    def __iter__(self) -> Iterator[str]:
        return iter(self.listings)

    def __len__(self) -> int:
        return len(self.listings)

    def find(self, name: str) -> World | None:
        """A world, loaded if need be."""
        if name in self.resident:
            self.resident.move_to_end(name)
        elif name in self.listings:
            self.resident[name] = self.load(name)
        else:
            return None
        self._used[name] = self.now
        return self.resident[name]

    def own_policy(self, name: str) -> Policy | None:
        """A world's own policy, without loading the world."""
        if (world := self.resident.get(name)) is not None:
            return world.policy if world.has_own_policy else None
        return records.stored_policy(self.tables(name)) if name in self.listings else None

    def size(self, name: str) -> int:
        """`Listing.size` as a `drain` would leave it now. So it follows from the log alone, and loads nothing."""
        return _listed_size(self.changed[name]) if name in self.changed else self.listings[name].size

    def load(self, name: str) -> World:
        """A world as the store and the commits in flight have it."""
        return records.restore(self.tables(name), self._default_policy)

    def tables(self, name: str, *, empty: bool = False) -> Tables:
        """A new view of a world's tables."""
        return Tables(name, self._unsettled.get(name) or Layers(self._store), self._cache, empty=empty)

    def add(self, world: World) -> None:
        """A world has begun."""
        self.resident[world.name] = self.changed[world.name] = world
        self.listings[world.name] = Listing(world.now, world.generation, None, 0)
        self._used[world.name] = self.now

    def remove(self, world: World) -> None:
        """Deletes a world with all its records."""
        name, layers = world.name, world.tables.layers
        self.flush(world)
        layers.top.update(dict.fromkeys([key for key, _ in layers.range(*span(name))]))
        layers.delete(_listing_key(name))
        self._unsettled[name], self.changed[name] = layers, world
        self._unlist(name)

    def flush(self, world: World) -> None:
        """Encodes what a world has changed, into its top layer."""
        name = world.name
        if name != EVERY_WORLD and self.resident.get(name) is not world:
            return
        rows: list[Row] = []
        if name != EVERY_WORLD:
            listing = _listing_of(world)
            self.schedule.no_later_than(name, clock.next_look(world))
            if listing != self.listings[name] or world.tables.is_new:
                self.listings[name] = listing
                rows.append(((EVERY_WORLD, _DIRECTORY, name), (FORMAT, *listing)))
        records.flush(world, rows)

    def drain(self, *, flushed: bool = False) -> list[Change]:
        """What has changed since the last call. Each world goes on reading its changes from memory until `settle`.

        `flushed` says that the caller has just flushed each changed world.
        """
        for world in () if flushed else self.changed.values():
            self.flush(world)
        changes: list[Change] = []
        for name, world in self.changed.items():
            layers = self._unsettled[name] = world.tables.layers
            changes += layers.push().items()
            world.tables.is_new = False
        self._in_flight.append(list(self.changed))
        self.changed.clear()
        self.drains += 1
        self._cache.empty_if_over(CACHED_BYTES)
        return changes

    def settle(self, drains: int) -> None:
        """The store now holds the changes of the first so many calls of `drain`."""
        while self.drains - len(self._in_flight) < drains:
            for name in self._in_flight.popleft():
                self._unsettled[name].settle()
                if self._unsettled[name].settled:
                    del self._unsettled[name]
        self.evict()

    def discard(self, name: str) -> None:
        """Forgets what a world has done since the last `drain`. It is loaded again when it is next needed."""
        world = self.changed.pop(name, None) or self.resident.get(name)
        if world is not None:
            world.tables.layers.top.clear()
            if world.tables.layers.settled:
                self._unsettled.pop(name, None)
        self._unlist(name)
        if (stored := self._unsettled.get(name, self._store).get(_listing_key(name))) is not None:
            self._list(name, stored)

    def large(self) -> list[str]:
        """The worlds to load before any event waits for them."""
        return [name for name, listing in self.listings.items() if listing.size >= LARGE]

    def follow(self, changed: Mapping[str, list[bytes]]) -> list[str]:
        """Someone else has changed these keys of these worlds. Returns the worlds that are now worth loading."""
        for name, keys in changed.items():
            if name == EVERY_WORLD:
                continue
            if (stored := self._store.get(_listing_key(name))) is None:
                self._unlist(name)
                continue
            self._list(name, stored)
            if name in self.resident:
                if records.refresh(world := self[name], keys):
                    clock.next_look(world)  # drops the timers that the owner has fired
                else:
                    del self.resident[name], self._used[name]
        self.evict()
        absent = (name for name in changed if name in self.listings and name not in self.resident)
        return [name for name in absent if self.listings[name].size >= WARM]

    def evict(self) -> None:
        """Lets the worlds that are idle leave memory."""
        for _ in range(len(self.resident)):
            name, world = next(iter(self.resident.items()))
            idle, size = self.now - self._used[name], _size(world)
            if idle < IDLE_SECONDS and len(self.resident) <= CROWD:
                return
            if size >= LARGE:
                self.find(name)
            elif name in self.changed or idle < min(IDLE_SECONDS, size * _IDLE_SECONDS_PER_RECORD):
                return
            else:
                if name not in self.schedule or self.schedule[name] > self.now:
                    self.schedule[name] = clock.next_tick(world)
                world.tables.uncache()
                del self.resident[name], self._used[name]

    def dump(self) -> Iterator[tuple[bytes, bytes]]:
        """Every record, as the store will hold it once all changes have reached it."""
        view = Layers(self._store)
        for world in self.changed.values():
            self.flush(world)
        for layers in (*self._unsettled.values(), *(world.tables.layers for world in self.changed.values())):
            view.top.update(layers.written(*EVERYTHING))
        return view.range(*EVERYTHING)

    def _list(self, name: str, stored: bytes) -> None:
        listing = self.listings[name] = Listing(*fields_of(stored))
        self.schedule[name] = listing.wake

    def _unlist(self, name: str) -> None:
        for index in (self.listings, self.resident, self._used):
            index.pop(name, None)
        self.schedule.cancel(name)


def _size(world: World) -> int:
    return world.attribute_count + len(world.graph.edges)


def _listed_size(world: World) -> int:
    return 1 << _size(world).bit_length() >> 1


def _listing_of(world: World) -> Listing:
    # To the minute, so that a busy world seldom writes it. It is exact only once the world has gone quiet.
    wake = world.now // 60 * 60 if world.active == world.now else clock.next_tick(world)
    generation = None if world.has_own_policy else world.generation
    return Listing(wake, generation, world.published and world.published[1], _listed_size(world))


def _listing_key(name: str) -> bytes:
    return records.key_bytes(EVERY_WORLD, _DIRECTORY, name)
