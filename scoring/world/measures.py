"""How each constraint counts an entity. This depends on the policy alone, so all the worlds under one share it."""

from collections.abc import Collection, Hashable, Sequence
from threading import Lock
from typing import NamedTuple

from cachetools import LRUCache, cached

from phigate.models import limits
from phigate.models.errors import EventError
from phigate.models.policy.cel.expressions import EvalError
from phigate.models.policy.model import Constraint, Policy
from phigate.scoring.world.values import Values, group_key, shown

UNIT = 10**9
"""Totals are whole billionths, so that 0.1 + 0.2 fits under 0.3 and no error builds up."""

Group = str | tuple[Hashable, ...]
"""The `groupBy` values; or an entity's name, where it is a violation by itself."""

_REMEMBERED_WRITES = 64


class Portion(NamedTuple):
    """What one entity adds to a group's total. With a `fault`, the rule could not be evaluated."""

    group: Group
    amount: int
    fault: str | None = None


class Measure:
    """One constraint, as a way to turn an entity's values into a portion of a group's total."""

    def __init__(self, constraint: Constraint) -> None:
        self.constraint = constraint
        self.reads = constraint.reads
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

    def portion(self, entity: str, values: Values) -> Portion | None:
        """What an entity with these values counts for, if anything."""
        if not values:
            return None
        for rule in self._filters:
            answer = rule.test(values)
            if answer is False:
                return None
            if isinstance(answer, EvalError):
                return None if answer.missing else Portion(entity, UNIT, answer.message)
        if self._must is not None:
            answer = self._must.test(values)
            if answer is True:
                return None
            if isinstance(answer, EvalError) and not answer.missing:
                return Portion(entity, UNIT, answer.message)
        if self._cap is None:
            return Portion(entity, UNIT)
        amount = 1 if self._sum is None else values.get(self._sum)
        if (type(amount) is not int and type(amount) is not float) or amount < 0:
            return Portion(entity, UNIT, f"{self._sum} is {shown(amount)}, not a number of 0 or more")
        group: tuple[Hashable, ...] = ()
        for name in self._grouping:
            value = values.get(name, ...)
            group += (value if type(value) is str else group_key(value),)
        return Portion(group, round(amount * UNIT))

    def worst_portions(self, entity: str, variants: Sequence[Values] | None) -> dict[Group, Portion]:
        """The largest portion in each group, over what a held entity may turn out to be. None is too many to try."""
        if variants is None:
            return {entity: Portion(entity, UNIT, "too many actions in doubt hold its attributes to try each outcome")}
        worst: dict[Group, Portion] = {}
        for values in variants:
            portion = self.portion(entity, values)
            if portion is not None and (portion.group not in worst or portion.amount > worst[portion.group].amount):
                worst[portion.group] = portion
        return worst

    def describe(self, portion: Portion, values: Values, total: int, verb: str) -> str:
        """A violation in words, given one member's portion and values. `verb` is "is" or "would be"."""
        constraint = self.constraint
        if portion.fault is not None:
            return f"{constraint.id} cannot be checked on {portion.group}: {portion.fault}"
        if constraint.message is not None:
            return constraint.message
        if constraint.must is not None:
            return f"{portion.group} {verb} in a state that does not meet {constraint.id}: {constraint.must}"
        if constraint.at_most is None:
            return f"{portion.group} {verb} in a state that {constraint.id} forbids: {constraint.never}"
        measure = f"the total {self._sum} of {constraint.kind}" if self._sum else f"the number of {constraint.kind}"
        where = f" where {constraint.where}" if constraint.where else ""
        group = ", ".join(f"{name} {shown(values.get(name))}" for name in self._grouping)
        return (
            f"{measure} entities{where}{' for ' + group if group else ''} {verb} {total / UNIT:.15g}, "
            f"over the limit of {constraint.at_most:.15g}"
        )


class Measures:
    """A policy's measures, by the kind and the attributes that can move them."""

    def __init__(self, policy: Policy) -> None:
        self._by_kind: dict[str, list[Measure]] = {}
        for constraint in policy.constraints:
            self._by_kind.setdefault(constraint.kind, []).append(Measure(constraint))
        self._affected: dict[tuple[str, ...], list[Measure]] = {}
        """The first few answers of `affected`, since a fleet writes the same attributes again and again."""

    def caps(self, kind: str) -> list[Measure]:
        """The measures of a kind whose groups have a total, which entities share."""
        return [measure for measure in self._by_kind.get(kind, ()) if measure.constraint.at_most is not None]

    def affected(self, kind: str, attributes: Collection[str] | None = None) -> list[Measure]:
        """The measures that new values of these attributes can move. None means all of the kind's."""
        measures = self._by_kind.get(kind, [])
        if attributes is None or not measures:
            return measures
        key = (kind, *attributes)
        if (found := self._affected.get(key)) is None:
            found = [it for it in measures if it.reads is None or not it.reads.isdisjoint(attributes)]
            if len(self._affected) < _REMEMBERED_WRITES and len(key) < _REMEMBERED_WRITES:
                self._affected[key] = found
        return found


def require_few_checks(checks: int, remedy: str) -> None:
    """Raises EventError if one event needs too many checks, by the constraints and edge conditions that it can move."""
    if checks > limits.CONSTRAINT_CHECKS:
        raise EventError(
            f"it needs over {limits.CONSTRAINT_CHECKS} checks of an entity by a constraint or a link's when; {remedy}"
        )


@cached(LRUCache(maxsize=64), key=lambda policy: policy.version, lock=Lock())
def measures_of(policy: Policy) -> Measures:
    """The measures of a policy's constraints."""
    return Measures(policy)
