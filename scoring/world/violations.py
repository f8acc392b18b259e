"""Which constraints are violated, kept as a running total for each constraint and group."""

from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

from phigate.models.policy.cel.expressions import EvalError
from phigate.models.policy.model import Constraint, Policy
from phigate.models.policy.settings import SEVERITY
from phigate.scoring.world.values import Values, group_key, shown

UNIT = 10**9
"""Totals are whole billionths, so that 0.1 + 0.2 fits under 0.3 and no error builds up."""

Group = str | tuple[Hashable, ...]
"""The `groupBy` values; or an entity's name, where it is a violation by itself."""

_NAMED_MEMBERS = 64
_REMEMBERED_WRITES = 64


class Share(NamedTuple):
    """What one entity adds to a group's total. With a `fault`, the rule could not be evaluated."""

    group: Group
    amount: int
    fault: str | None = None


class Ledger:
    """The totals of one constraint."""

    def __init__(self, constraint: Constraint) -> None:
        self.constraint = constraint
        self.reads = constraint.reads
        self.shares: dict[str, Share] = {}
        self.totals: dict[Group, int] = {}
        self.members: dict[Group, set[str]] = {}
        self.violated: set[Group] = set()
        self.reserved: dict[Group, dict[str, int]] = {}
        """What each held entity would add to a group beyond its share, in its worst ending."""
        self.reserved_totals: dict[Group, int] = {}
        self.reservations: dict[str, dict[Group, int]] = {}
        self.is_absolute = constraint.severity == "critical" and constraint.at_most is None
        """A violation has no size, so any change to what the rule reads may be making it worse."""
        self._filters = [rule for key, rule in constraint.rules.items() if key != "must"]
        self._must = constraint.rules.get("must")
        self._grouping = constraint.grouping
        self._sum = constraint.sum
        self._cap = None if constraint.at_most is None else round(constraint.at_most * UNIT)

    def cap(self, group: Group) -> int:
        """The largest total that is no violation."""
        return (self._cap or 0) if type(group) is tuple else 0

    def share(self, entity: str, values: Values) -> Share | None:
        """What an entity with these values counts for, if anything."""
        if not values:
            return None
        for rule in self._filters:
            answer = rule.test(values)
            if answer is False:
                return None
            if isinstance(answer, EvalError):
                return None if answer.missing else Share(entity, UNIT, answer.message)
        if self._must is not None:
            answer = self._must.test(values)
            if answer is True:
                return None
            if isinstance(answer, EvalError) and not answer.missing:
                return Share(entity, UNIT, answer.message)
        if self._cap is None:
            return Share(entity, UNIT)
        amount = 1 if self._sum is None else values.get(self._sum)
        if (type(amount) is not int and type(amount) is not float) or amount < 0:
            return Share(entity, UNIT, f"{self._sum} is {shown(amount)}, not a number of 0 or more")
        group: tuple[Hashable, ...] = ()
        for name in self._grouping:
            value = values.get(name, ...)
            group += (value if type(value) is str else group_key(value),)
        return Share(group, round(amount * UNIT))

    def worst_shares(self, entity: str, variants: Sequence[Values] | None) -> dict[Group, Share]:
        """The largest share in each group, over what a held entity may turn out to be. None is too many to try."""
        if variants is None:
            return {entity: Share(entity, UNIT, "too many actions in doubt hold its attributes to try each outcome")}
        worst: dict[Group, Share] = {}
        for values in variants:
            share = self.share(entity, values)
            if share is not None and (share.group not in worst or share.amount > worst[share.group].amount):
                worst[share.group] = share
        return worst

    def enter(self, entity: str, share: Share, sign: int) -> bool:
        """Adds or takes out an entity's share. Returns whether that began or ended a violation."""
        group = share.group
        total = self.totals[group] = self.totals.get(group, 0) + sign * share.amount
        if sign > 0:
            self.shares[entity] = share
            self.members.setdefault(group, set()).add(entity)
        else:
            del self.shares[entity]
            self.members[group].remove(entity)
            if not self.members[group]:
                del self.members[group], self.totals[group]
        return self._review(group, total)

    def resize(self, entity: str, old: Share, new: Share) -> bool:
        """Replaces an entity's share with another in the same group. Returns whether a violation began or ended."""
        self.shares[entity] = new
        total = self.totals[new.group] = self.totals[new.group] + new.amount - old.amount
        return self._review(new.group, total)

    def _review(self, group: Group, total: int) -> bool:
        if (total > self.cap(group)) == (group in self.violated):
            return False
        self.violated ^= {group}
        return True

    def reserve(self, entity: str, worst: dict[Group, Share]) -> None:
        """Sets aside the capacity that a held entity takes beyond its present share."""
        for group, extra in self.reservations.pop(entity, {}).items():
            self.reserved_totals[group] -= extra
            del self.reserved[group][entity]
            if not self.reserved[group]:
                del self.reserved[group], self.reserved_totals[group]
        own = self.shares.get(entity)
        for group, share in worst.items():
            extra = share.amount - (own.amount if own is not None and own.group == group else 0)
            if extra > 0:
                self.reservations.setdefault(entity, {})[group] = self.reserved.setdefault(group, {})[entity] = extra
                self.reserved_totals[group] = self.reserved_totals.get(group, 0) + extra

    def occupants(self, group: Group) -> list[str]:
        """The entities that count in a group, unless they are too many to be worth naming."""
        members, reserved = self.members.get(group, ()), self.reserved.get(group, ())
        return sorted({*members, *reserved}) if len(members) + len(reserved) <= _NAMED_MEMBERS else []

    def describe(self, share: Share, values: Values, total: int, verb: str) -> str:
        """A violation in words, given one member's share and values. `verb` is "is" or "would be"."""
        constraint = self.constraint
        if share.fault is not None:
            return f"{constraint.id} cannot be checked on {share.group}: {share.fault}"
        if constraint.message is not None:
            return constraint.message
        if constraint.must is not None:
            return f"{share.group} {verb} in a state that does not meet {constraint.id}: {constraint.must}"
        if constraint.at_most is None:
            return f"{share.group} {verb} in a state that {constraint.id} forbids: {constraint.never}"
        measure = f"the total {self._sum} of {constraint.kind}" if self._sum else f"the number of {constraint.kind}"
        where = f" where {constraint.where}" if constraint.where else ""
        group = ", ".join(f"{name} {shown(values.get(name))}" for name in self._grouping)
        return (
            f"{measure} entities{where}{' for ' + group if group else ''} {verb} {total / UNIT:.15g}, "
            f"over the limit of {constraint.at_most:.15g}"
        )


class Violations:
    """Every constraint's ledger, indexed by the kind and the attributes that can move it."""

    def __init__(self, policy: Policy) -> None:
        self.ledgers = [Ledger(constraint) for constraint in policy.constraints]
        self.by_kind: dict[str, list[Ledger]] = {}
        for ledger in self.ledgers:
            self.by_kind.setdefault(ledger.constraint.kind, []).append(ledger)
        self.counts = dict.fromkeys(SEVERITY, 0)
        self.count = 0
        self.satisfaction = 1.0
        """V_c: Π (1 − severity) over the violations."""
        self.critical_flips: dict[tuple[Ledger, Group], bool] = {}
        """Whether each critical group that began or ended a violation in this step had one before it."""
        self._affected: dict[tuple[str, ...], list[Ledger]] = {}
        """The first few answers of `affected`, since a fleet writes the same attributes again and again."""

    def affected(self, kind: str, attributes: Collection[str] | None) -> list[Ledger]:
        """The ledgers that new values of these attributes can move. None means that the entity came or went."""
        ledgers = self.by_kind.get(kind, [])
        if attributes is None or not ledgers:
            return ledgers
        key = (kind, *attributes)
        if (found := self._affected.get(key)) is None:
            found = [ledger for ledger in ledgers if ledger.reads is None or not ledger.reads.isdisjoint(attributes)]
            if len(self._affected) < _REMEMBERED_WRITES and len(key) < _REMEMBERED_WRITES:
                self._affected[key] = found
        return found

    def recount(self, ledger: Ledger, entity: str, values: Values) -> None:
        """Brings a ledger up to date with an entity's values."""
        old, new = ledger.shares.get(entity), ledger.share(entity, values)
        if old is not None and new is not None and old.group == new.group:
            if ledger.resize(entity, old, new):
                self._flip(ledger, new.group)
            return
        if old is not None and ledger.enter(entity, old, -1):
            self._flip(ledger, old.group)
        if new is not None and ledger.enter(entity, new, 1):
            self._flip(ledger, new.group)

    def _flip(self, ledger: Ledger, group: Group) -> None:
        sign = 1 if group in ledger.violated else -1
        self.counts[ledger.constraint.severity] += sign
        self.count += sign
        self.satisfaction = satisfaction(self.counts)
        if ledger.constraint.severity == "critical":
            self.critical_flips.setdefault((ledger, group), sign < 0)


def satisfaction(counts: dict[str, int]) -> float:
    """V_c, from the number of violations of each severity."""
    product = 1.0
    for severity, count in counts.items():
        product *= (1 - SEVERITY[severity]) ** count
    return product
