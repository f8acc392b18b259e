"""What a call asks of a limit, and how the limit stands. Amounts are whole numbers of 10^-18, so totals never drift."""

from decimal import Decimal
from functools import lru_cache
from math import ceil
from typing import Any, NamedTuple, Protocol, Self

ONE = 10**18


@lru_cache(maxsize=1024)
def exact(number: float) -> int:
    """A number as an amount. A fraction is read to 15 digits, so that 0.1 + 0.2 is 0.3."""
    if isinstance(number, int) or number.is_integer():
        return int(number) * ONE
    return ceil(Decimal(f"{number:.15g}").scaleb(18))


class Demand(NamedTuple):
    """What a call would add to one tally of a rule, and the limit that it must stay within."""

    rule: str
    """The rule's fingerprint."""
    key: str
    amount: int
    limit: int
    within: float | None

    def row(self) -> tuple[Any, ...]:
        """As JSON, in which amounts are text, since they pass 64 bits."""
        return self.rule, self.key, str(self.amount), str(self.limit), self.within

    @classmethod
    def of(cls, rule: str, key: str, amount: str, limit: str, within: float | None) -> Self:
        return cls(rule, key, int(amount), int(limit), within)


class Level(NamedTuple):
    """How a demand finds its tally. If it does not fit, `free_at` is when it will, where that is known."""

    total: int
    free_at: float | None = None
    overflowed: bool = False

    def admits(self, demand: Demand) -> bool:
        """Whether the total with the demand is within its limit."""
        return not self.overflowed and self.total + demand.amount <= demand.limit

    def row(self) -> tuple[Any, ...]:
        return str(self.total), self.free_at, self.overflowed

    @classmethod
    def of(cls, total: str, free_at: float | None, overflowed: bool) -> Self:
        return cls(int(total), free_at, overflowed)


class Counts(Protocol):
    """The tallies of the fleet limits, as one step of one world sees them."""

    def level(self, demand: Demand) -> Level:
        """How a demand finds its tally. This may be a hopeful guess, so call `confirm` before acting on it."""

    def confirm(self, *, reserved: bool) -> None:
        """Raises SharesNeeded if a level was a guess. With `reserved`, the demands are about to be added."""

    def add(self, demand: Demand, call: str) -> Any:
        """Counts an allowed call. Returns JSON that names it to `recount`."""

    def recount(self, demand: Demand, receipt: Any, *, counts: bool) -> None:
        """The call has failed; or it `counts` again, as it has succeeded after all."""
