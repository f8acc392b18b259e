"""Brings a store of format 1 up to format 2, which adds the directory of worlds and the tables' indexes."""

from collections.abc import Iterator
from itertools import islice

import orjson

from phigate.models.events import EVERY_WORLD
from phigate.models.policy.model import Policy
from phigate.scoring.state import records
from phigate.scoring.state.encoding import EVERYTHING, span
from phigate.scoring.state.store import Change, Readable
from phigate.scoring.state.tables import SPECS
from phigate.scoring.state.worlds import Worlds

_FORMAT_1 = b"[1,"
_RECORDS_AT_ONCE = 2_000


def changes(store: Readable, first_policy: Policy) -> Iterator[list[Change]]:
    """The changes, a few thousand at a time. Write each list to the store before asking for the next.

    It may be broken off and run again: a world's own record is rewritten last, and shows that the world is done.
    """
    worlds = Worlds(store, lambda _: default)
    default = records.restore(worlds.tables(EVERY_WORLD), lambda _: first_policy).policy
    for name in _names(store):
        if not (store.get(records.key_bytes(name, "world")) or b"").startswith(_FORMAT_1):
            continue
        for spec in SPECS.values():
            start, stop = span(name, spec.name)
            while keys := _old_keys(store, start, stop):
                tables = worlds.tables(name)
                for key in keys:
                    tables.table(spec).rewrite(orjson.loads(key)[2])
                tables.flush()
                yield list(tables.layers.top.items())
                start = keys[-1]
        world = worlds.changed[name] = worlds.load(name)
        world.tables.is_new = True
        if name != EVERY_WORLD:
            worlds.add(world)
        yield worlds.drain()
        worlds.settle(worlds.drains)


def _names(store: Readable) -> Iterator[str]:
    start, stop = EVERYTHING
    while (first := next(store.range(start, stop), None)) is not None:
        yield (name := orjson.loads(first[0])[0])
        start = span(name)[1]


def _old_keys(store: Readable, start: bytes, stop: bytes) -> list[bytes]:
    old = (key for key, value in store.range(start, stop) if value.startswith(_FORMAT_1))
    return list(islice(old, _RECORDS_AT_ONCE))
