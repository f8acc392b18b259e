"""Brings a store of format 1 up to format 2, which adds the directory of worlds, the tables' indexes and doubt.

Where format 2 only adds fields at the end of a record, their defaults do the work, and the record stays as it is.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import orjson

from phigate.models.events import EVERY_WORLD
from phigate.models.policy.model import Policy
from phigate.scoring.actions.lifecycle import State
from phigate.scoring.state import policies, records
from phigate.scoring.state.encoding import EVERYTHING, FORMAT, encode, fields_of, span
from phigate.scoring.state.specs import TableSpec
from phigate.scoring.state.store import Change, Readable
from phigate.scoring.state.tables import Tables
from phigate.scoring.state.worlds import Worlds
from phigate.scoring.world.history import IDS
from phigate.scoring.world.sessions import AGENTS, SESSIONS
from phigate.scoring.world.undo import RESTING, Undo
from phigate.scoring.world.world import World

_FORMAT_1 = b"[1,"
_RECORDS_AT_ONCE = 2_000
_TABLES: dict[str, TableSpec[Any]] = {spec.name: spec for spec in (IDS, SESSIONS, AGENTS)}


def upgrade(store: Readable, first_policy: Policy) -> Iterator[list[Change]]:
    """The changes, a few thousand at a time. Write each list to the store, whole, before asking for the next.

    It may be broken off and run again: a world's own record is rewritten last, and shows that the world is done.
    """
    stored = store.get(records.key_bytes(EVERY_WORLD, "policy"))
    default = policies.loaded(*fields_of(stored)) if stored else first_policy
    changes: list[Change] = []
    for name in _names(store):
        if not (store.get(records.key_bytes(name, "world")) or b"").startswith(_FORMAT_1):
            continue
        worlds = Worlds(store, lambda _: default, listed=False)
        tables = worlds.tables(name)
        for kind in (*_TABLES, "undo"):
            for old in _old_records(store, *span(name, kind)):
                for key, value in old:
                    _convert(tables, kind, orjson.loads(key)[2], fields_of(value))
                tables.flush()
                if len(tables.layers.top) >= _RECORDS_AT_ONCE:
                    yield list(tables.layers.top.items())
                    tables = worlds.tables(name)
        world = worlds.changed[name] = records.restore(tables, lambda _: default)
        _drop_overwritten_holds(world)
        tables.is_new = True
        if name != EVERY_WORLD:
            worlds.add(world)
        changes += worlds.drain()
        if len(changes) >= _RECORDS_AT_ONCE:
            yield changes
            changes = []
    if changes:
        yield changes


def _names(store: Readable) -> Iterator[str]:
    start, stop = EVERYTHING
    while (first := next(store.range(start, stop), None)) is not None:
        yield (name := orjson.loads(first[0])[0])
        start = span(name)[1]


def _old_records(store: Readable, start: bytes, stop: bytes) -> Iterator[list[tuple[bytes, bytes]]]:
    while found := list(islice(store.range(start, stop), _RECORDS_AT_ONCE)):
        yield [(key, value) for key, value in found if value.startswith(_FORMAT_1)]
        start = found[-1][0] + b"\0"


def _convert(tables: Tables, kind: str, key: Any, fields: list[Any]) -> None:
    if kind != "undo":
        spec = _TABLES[kind]
        tables.table(spec).add(key, spec.decode(*(_action(*fields) if kind == "id" and fields[2:] else fields)))
        return
    action, held_until, timed_out, *rest = fields
    # When the lease ran out was not kept, so any new claim ends the doubt.
    undo = Undo.of(key, action, held_until, 0.0 if timed_out else None, *rest, [])
    tables.layers.top.update(encode([((tables.world, "undo", key), (FORMAT, *undo.row()) if undo.in_doubt else None)]))
    if not undo.in_doubt:
        tables.table(RESTING).add(key, undo)


def _action(since: float, digest: str, decision: dict[str, Any], agent: str, allowed: bool, *rest: Any) -> list[Any]:
    step, content, deadline, text, ok = rest
    state = _state(decision, allowed, ok)
    return [since, digest, decision, agent, decision["name"], state, step, content, deadline, text, None]


def _state(decision: dict[str, Any], allowed: bool, ok: bool | None) -> State:
    """An `ok` of null meant that no outcome had come. STANDING takes each outcome as LEASED and UNKNOWN do."""
    if decision.get("dryRun"):
        return State.DRY_RUN
    if ok:
        return State.SUCCEEDED
    if allowed:
        return State.STANDING if ok is None else State.FAILED
    return State.BLOCKED if ok is None else State.WITHDRAWN


def _drop_overwritten_holds(world: World) -> None:
    """Format 1 kept all that an action wrote. In format 2 it holds just what no later event has replaced for good."""
    undos = world.undos
    undos.holders.clear()
    for _, undo in sorted(undos.open.items(), reverse=True):
        undos.hold(undo)
        undos.changed(undo)
    world.reindex()
