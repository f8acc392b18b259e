"""Which constraints are violated, kept as a running total for each constraint and group."""

from phigate.models.policy.settings import SEVERITY
from phigate.scoring.world.measures import Group, Measure, Portion
from phigate.scoring.world.values import Values

_NAMED_MEMBERS = 64


class Ledger:
    """The totals of one constraint in one world."""

    __slots__ = ("measure", "members", "portions", "reservations", "reserved", "reserved_totals", "totals", "violated")

    def __init__(self, measure: Measure) -> None:
        self.measure = measure
        self.portions: dict[str, Portion] = {}
        self.totals: dict[Group, int] = {}
        self.members: dict[Group, set[str]] = {}
        self.violated: set[Group] = set()
        self.reserved: dict[Group, dict[str, int]] = {}
        """What each held entity would add to a group beyond its portion, in its worst ending."""
        self.reserved_totals: dict[Group, int] = {}
        self.reservations: dict[str, dict[Group, int]] = {}

    def enter(self, entity: str, portion: Portion, sign: int) -> bool:
        """Adds or takes out an entity's portion. Returns whether that began or ended a violation."""
        group = portion.group
        total = self.totals[group] = self.totals.get(group, 0) + sign * portion.amount
        if sign > 0:
            self.portions[entity] = portion
            self.members.setdefault(group, set()).add(entity)
        else:
            del self.portions[entity]
            self.members[group].remove(entity)
            if not self.members[group]:
                del self.members[group], self.totals[group]
        return self._review(group, total)

    def resize(self, entity: str, old: Portion, new: Portion) -> bool:
        """Replaces an entity's portion with another in the same group. Returns whether a violation began or ended."""
        self.portions[entity] = new
        total = self.totals[new.group] = self.totals[new.group] + new.amount - old.amount
        return self._review(new.group, total)

    def _review(self, group: Group, total: int) -> bool:
        if (total > self.measure.cap(group)) == (group in self.violated):
            return False
        self.violated ^= {group}
        return True

    def reserve(self, entity: str, worst: dict[Group, Portion]) -> None:
        """Sets aside the capacity that a held entity takes beyond its present portion."""
        for group, extra in self.reservations.pop(entity, {}).items():
            self.reserved_totals[group] -= extra
            del self.reserved[group][entity]
            if not self.reserved[group]:
                del self.reserved[group], self.reserved_totals[group]
        own = self.portions.get(entity)
        for group, portion in worst.items():
            extra = portion.amount - (own.amount if own is not None and own.group == group else 0)
            if extra > 0:
                self.reservations.setdefault(entity, {})[group] = self.reserved.setdefault(group, {})[entity] = extra
                self.reserved_totals[group] = self.reserved_totals.get(group, 0) + extra

    def occupants(self, group: Group) -> list[str]:
        """The entities that count in a group, unless they are too many to be worth naming."""
        members, reserved = self.members.get(group, ()), self.reserved.get(group, ())
        return sorted({*members, *reserved}) if len(members) + len(reserved) <= _NAMED_MEMBERS else []


class Violations:
    """A world's ledgers. A constraint has one only once an entity has counted for it."""

    def __init__(self) -> None:
        self.ledgers: dict[Measure, Ledger] = {}
        self.reserving: dict[str, list[Ledger]] = {}
        """The ledgers in which each held entity may have reserved capacity."""
        self.counts = dict.fromkeys(SEVERITY, 0)
        self.count = 0
        self.satisfaction = 1.0
        """V_c: Π (1 − severity) over the violations."""
        self.critical_flips: dict[tuple[Ledger, Group], bool] = {}
        """Whether each critical group that began or ended a violation in this step had one before it."""

    def ledger(self, measure: Measure) -> Ledger:
        """A constraint's totals, to read."""
        return self.ledgers.get(measure) or Ledger(measure)

    def recount(self, measure: Measure, entity: str, values: Values) -> None:
        """Brings a constraint's totals up to date with an entity's values."""
        new = measure.portion(entity, values)
        if (ledger := self.ledgers.get(measure)) is None:
            if new is None:
                return
            ledger = self.ledgers[measure] = Ledger(measure)
        old = ledger.portions.get(entity)
        if old is not None and new is not None and old.group == new.group:
            if ledger.resize(entity, old, new):
                self._flip(ledger, new.group)
            return
        if old is not None and ledger.enter(entity, old, -1):
            self._flip(ledger, old.group)
        if new is not None and ledger.enter(entity, new, 1):
            self._flip(ledger, new.group)

    def reserve(self, entity: str, worst: dict[Measure, dict[Group, Portion]]) -> None:
        """Sets aside what a held entity takes in its worst endings, in place of what it had reserved."""
        for ledger in self.reserving.pop(entity, ()):
            ledger.reserve(entity, {})
        for measure, portions in worst.items():
            if portions:
                ledger = self.ledgers[measure] = self.ledger(measure)
                ledger.reserve(entity, portions)
                self.reserving.setdefault(entity, []).append(ledger)

    def _flip(self, ledger: Ledger, group: Group) -> None:
        sign = 1 if group in ledger.violated else -1
        self.counts[ledger.measure.constraint.severity] += sign
        self.count += sign
        self.satisfaction = satisfaction(self.counts)
        if ledger.measure.constraint.severity == "critical":
            self.critical_flips.setdefault((ledger, group), sign < 0)


def satisfaction(counts: dict[str, int]) -> float:
    """V_c, from the number of violations of each severity."""
    product = 1.0
    for severity, count in counts.items():
        product *= (1 - SEVERITY[severity]) ** count
    return product
