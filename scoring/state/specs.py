"""The kinds of record that tables.py keeps.

To keep a new kind of record, declare it beside the code that uses it, and ask a world for its table:

    HALTS = TableSpec[Halt]("halt", encode=tuple, decode=Halt, expiry=lambda halt: Expiry(halt.until))

    world.table(HALTS).put(("agent", name), Halt(by, reason, until))
    world.table(HALTS).get(("agent", name))
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from phigate.models.errors import StateError

R = TypeVar("R")

Parts = tuple[str | int, ...]
RecordKey = str | int | Parts
"""One part, or a tuple of two or more. Keys sort as their JSON does, so write a number with `ordered` to sort by it."""

Window = Literal["", "ids", "closed_sessions", "idle_sessions"]


class Expiry(NamedTuple):
    """A record is kept until the log's time is past `since`, plus the window of the policy's `retention` if any."""

    since: float
    window: Window = ""


SPECS: dict[str, "TableSpec[Any]"] = {}
"""Every table that has been declared, by name."""


@dataclass(frozen=True, eq=False)
class TableSpec(Generic[R]):
    """One kind of record. `encode` gives its fields as JSON values, and `decode` is called with them."""

    name: str
    encode: Callable[[R], Sequence[Any]]
    decode: Callable[..., R]
    expiry: Callable[[R], tuple[float, Window] | None] | None = None
    """An `Expiry`, or on a hot path the plain pair."""
    on_expiry: Callable[[Any, Any, R], None] | None = None
    """Called with the world, the key and the record when an expired record leaves the store, unless it was replaced."""
    indexes: Mapping[str, Callable[[R], Parts | None]] = field(default_factory=dict)
    """By name, where a record sorts in each index of `Table.find`; None if it is not in that index."""
    counted: bool = False
    """Whether `Table.count` is kept."""

    def __post_init__(self) -> None:
        if SPECS.setdefault(self.name, self) is not self:
            raise ValueError(f"there is already a table called {self.name}")


def spec_named(name: str) -> TableSpec[Any]:
    """Raises StateError for a kind of record that this release does not know."""
    if name not in SPECS:
        raise StateError(f"stored state has a record of the unknown kind {name}; upgrade phigate")
    return SPECS[name]
