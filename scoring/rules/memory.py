"""What one rule remembers for one session, agent or world, and when it lets that go.

Every record's key begins with its *space* and its *owner*. The space names the rule, and is new whenever a rule comes
into force, since a rule that was away has missed calls. The owner names the session or agent, and is new when one is
opened again after it was forgotten. So stale records are out of reach at once, and a checkup removes them later.
A record with a window also expires by itself.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from math import inf, nextafter
from typing import Any, NamedTuple, Protocol, TypeVar

from phigate.scoring.state.specs import Expiry, TableSpec
from phigate.scoring.state.tables import SWEPT_AT_ONCE
from phigate.scoring.world.world import World

_LEAST_SECONDS_BETWEEN_CHECKUPS = 3600


class Remembered(Protocol):
    """A record of a rule. `until` is the last moment of its window, or None if it lasts as long as its scope."""

    @property
    def until(self) -> float | None: ...


R = TypeVar("R", bound=Remembered)


class MemoryOwner(NamedTuple):
    """A session or an agent in one of its lives, or the world. A `window` is an agent's, and outlasts its idleness."""

    scope: str
    name: str = ""
    opened: float = 0.0

    def has_ended(self, world: World) -> bool:
        account = (world.sessions if self.scope == "session" else world.agents).get(self.name)
        return account is None or account.opened != self.opened


WORLD = MemoryOwner("world")
KeyedOwner = tuple[str, MemoryOwner]


@lru_cache(maxsize=4096)
def keyed(scope: str, name: str = "", opened: float = 0.0) -> KeyedOwner:
    """An owner's part of its records' keys, and the owner. An agent and its session may have the same name."""
    return f"{scope[0]}{opened:.3f}/{name}" if name else "", MemoryOwner(scope, name, opened)


@dataclass(slots=True)
class Usage:
    """How many records a rule keeps for an owner, and what it could not keep."""

    records: int = 0
    overflowed: bool = False
    overflow_until: float | None = None
    """When the last record that did not fit would have expired."""
    trimmed: bool = False
    """Whether it has dropped an origin, which can only make a call fail."""


class Checkup(NamedTuple):
    """When to see whether some memory is still wanted. With no owner, its rule has gone."""

    due: float
    owner: MemoryOwner | None


class InForce(NamedTuple):
    """The space of each rule of the policy with this version, by the rule's fingerprint."""

    version: str
    spaces: dict[str, str]


def last_moment(start: float, within: float | None) -> float | None:
    """A window of an hour that starts at 10:00 no longer holds 11:00."""
    return None if within is None else nextafter(start + within, 0)


def _checkup(world: World, key: Any, checkup: Checkup) -> None:
    if checkup.owner is not None and not checkup.owner.has_ended(world):
        _plan_checkup(world, key, checkup.owner)
        return
    prefix, left = key if checkup.owner is not None else key[:1], SWEPT_AT_ONCE
    for spec in (*_RECORDS, USAGE):
        for doomed, _ in list(islice(world.table(spec).items(*prefix), left)):
            world.table(spec).delete(doomed)
            left -= 1
    if not left:
        world.table(CHECKUPS).put(key, checkup._replace(due=world.now))


def _plan_checkup(world: World, key: tuple[str, str], owner: MemoryOwner) -> None:
    retention = world.policy.retention
    seconds = max(_LEAST_SECONDS_BETWEEN_CHECKUPS, min(retention.closed_sessions, retention.idle_sessions))
    world.table(CHECKUPS).put(key, Checkup(world.now + seconds, owner))


USAGE = TableSpec[Usage]("rule-usage", lambda it: (it.records, it.overflowed, it.overflow_until, it.trimmed), Usage)
IN_FORCE = TableSpec[InForce]("rules", tuple, InForce)
CHECKUPS = TableSpec[Checkup](
    "rule-checkup",
    encode=lambda checkup: (checkup.due, checkup.owner and tuple(checkup.owner)),
    decode=lambda due, owner: Checkup(due, owner and MemoryOwner(*owner)),
    expiry=lambda checkup: Expiry(checkup.due),
    on_expiry=_checkup,
)
_RECORDS: list[TableSpec[Any]] = []


def record_table(
    name: str,
    encode: Callable[[R], Sequence[Any]],
    decode: Callable[..., R],
    on_expiry: Callable[["Memory", tuple[str, ...], R], None] | None = None,
) -> TableSpec[R]:
    """Declares a kind of record that rules keep in a Memory."""

    def expired(world: World, key: tuple[str, ...], record: R) -> None:
        memory = Memory(world, key[0], key[1])
        memory.count(-1)
        if on_expiry is not None:
            on_expiry(memory, key[2:], record)

    spec = TableSpec(name, encode, decode, lambda it: None if it.until is None else Expiry(it.until), expired)
    _RECORDS.append(spec)
    return spec


def spaces_in_force(world: World) -> dict[str, str]:
    """The space of each rule of the world's policy. After a new policy, lets go of the rules that it lacks."""
    table, policy = world.tables.table(IN_FORCE), world.policy
    before = table.peek("") or InForce(policy.version if not policy.rules else "", {})
    if before.version == policy.version:
        return before.spaces
    spaces = {name: before.spaces.get(name, f"{name}.{world.step:x}") for name in policy.rule_index.by_fingerprint}
    for name, space in before.spaces.items():
        if name not in spaces:
            world.table(CHECKUPS).put((space, ""), Checkup(world.now, None))
    table.put("", InForce(policy.version, spaces) if spaces else None)
    return spaces


def drop_other_rules(world: World) -> None:
    """Lets go of the memory of the rules that the world's new policy lacks."""
    if world.table(IN_FORCE).get("") is not None:
        spaces_in_force(world)


def drop_if_unused(world: World) -> None:
    """An idle world whose rules remember nothing keeps no record of them, so that it can be forgotten whole."""
    if next(world.table(USAGE).items(), None) is None:
        world.table(IN_FORCE).delete("")


class Memory:
    """One rule's records for one owner. It holds at most `limits.ruleMemory` of them."""

    __slots__ = ("owner", "prefix", "world")

    def __init__(self, world: World, space: str, owner_key: str, owner: MemoryOwner = WORLD) -> None:
        self.world = world
        self.prefix = space, owner_key
        self.owner = owner

    def get(self, spec: TableSpec[R], *key: str) -> R | None:
        """The record, unless its window is over."""
        record = self.world.tables.table(spec).peek(self.prefix + key)
        return record if record is None or (until := record.until) is None or until >= self.world.now else None

    def put(self, spec: TableSpec[R], key: tuple[str, ...], record: R) -> None:
        """Keeps a record, in place of any other under its key."""
        table = self.world.tables.table(spec)
        if table.peek(whole_key := self.prefix + key) is None:
            self.add(spec, key, record)
        else:
            table.put(whole_key, record)

    def add(self, spec: TableSpec[R], key: tuple[str, ...], record: R, room: int = 1) -> bool:
        """Keeps a record under a new key. With less `room` it returns False, and has overflowed for its window."""
        usage = self._usage()
        if usage.records + room > self.world.policy.limits.rule_memory:
            later = max(usage.overflow_until or inf, record.until or inf) if self.has_overflowed() else record.until
            usage.overflowed, usage.overflow_until = True, None if later == inf else later
            return False
        usage.records += 1
        self.world.tables.table(spec).add(self.prefix + key, record)
        return True

    def take(self, spec: TableSpec[R], *key: str) -> R | None:
        """Removes a record, and returns it even if its window is over."""
        if (record := self.world.table(spec).take(self.prefix + key)) is not None:
            self.count(-1)
        return record

    def count(self, change: int) -> None:
        """Notes that records have come or gone."""
        table = self.world.table(USAGE)
        if (usage := table.get(self.prefix)) is not None:
            usage.records += change
            table.put(self.prefix, usage if usage.records or usage.trimmed or self.has_overflowed() else None)

    def has_overflowed(self) -> bool:
        """Whether a record that did not fit would still count."""
        usage = self.world.tables.table(USAGE).peek(self.prefix)
        return usage is not None and usage.overflowed and self.world.now <= (usage.overflow_until or inf)

    def was_trimmed(self) -> bool:
        """Whether `trim` was called."""
        usage = self.world.table(USAGE).get(self.prefix)
        return usage is not None and usage.trimmed

    def trim(self) -> None:
        """Notes that an origin was dropped."""
        self._usage().trimmed = True

    def _usage(self) -> Usage:
        """The usage, which the caller may change."""
        table = self.world.tables.table(USAGE)
        if (usage := table.peek(self.prefix)) is None:
            usage = Usage()
            if self.owner.scope in ("session", "agent"):
                _plan_checkup(self.world, self.prefix, self.owner)
        table.put(self.prefix, usage)
        return usage
