"""Tries an action's effects against the constraints, without changing the world.

Only the constraints and groups that the effects touch are looked at. Every entity in doubt counts at its worst for the
group at hand, so no mix of outcomes has to be tried across entities. If the session has a branch, the effects are tried
there too.
"""

from collections.abc import Iterable
from heapq import nsmallest

from phigate.models.fields import kind_of
from phigate.models.policy.settings import SEVERITY
from phigate.scoring.actions.causes import NAMED_ACTIONS, Cause, listing
from phigate.scoring.world.branches import Assumptions
from phigate.scoring.world.effects import NetEffects
from phigate.scoring.world.measures import UNIT, Group, Measure, Portion, require_few_checks
from phigate.scoring.world.undo import Undo, step_of
from phigate.scoring.world.values import Values, same
from phigate.scoring.world.violations import Ledger
from phigate.scoring.world.world import World


class Tally:
    """How the effects move one ledger's totals, at worst."""

    __slots__ = ("entrants", "growth", "ledger", "shift", "stuck")

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.growth: dict[Group, int] = {}
        """The most that the effects add to each group."""
        self.shift: dict[Group, int] = {}
        """How far each group's worst total afterwards is from its worst total now."""
        self.entrants: dict[Group, tuple[Portion, Values]] = {}
        """One entity's portion in each group afterwards, and its values then."""
        self.stuck: set[Group] = set()
        """The violations that stay although the effects change what their rule reads."""

    def try_entity(self, entity: str, variants: list[Values] | None, effects: NetEffects, *, present: bool) -> None:
        """Counts one entity that the effects write. `present` says that its one variant is what the ledger has."""
        ledger, measure = self.ledger, self.ledger.measure
        if variants is None:
            (fault,) = measure.worst_portions(entity, None).values()
            self.entrants[entity] = fault, {}
            return
        moves: list[dict[Group, int]] = []
        worst: dict[Group, Portion] = {}
        for before in variants:
            after = effects.after(entity, before)
            old = ledger.portions.get(entity) if present else measure.portion(entity, before)
            new = measure.portion(entity, after)
            moves.append(move := {} if old is None else {old.group: -old.amount})
            if new is None:
                continue
            move[new.group] = move.get(new.group, 0) + new.amount
            if new.group not in worst or new.amount > worst[new.group].amount:
                worst[new.group], self.entrants[new.group] = new, (new, after)
            if old is not None and measure.is_absolute and _differ(before, after, measure.reads):
                self.stuck.add(new.group)
        for group in {group: None for move in moves for group in move}:
            self.growth[group] = self.growth.get(group, 0) + max(move.get(group, 0) for move in moves)
        self.recount(entity, worst.values())

    def recount(self, entity: str, worst: Iterable[Portion]) -> None:
        """Counts an entity by these portions, in place of what it takes and has reserved in the ledger."""
        ledger, shift = self.ledger, self.shift
        if (own := ledger.portions.get(entity)) is not None:
            shift[own.group] = shift.get(own.group, 0) - own.amount
        for group, extra in ledger.reservations.get(entity, {}).items():
            shift[group] = shift.get(group, 0) - extra
        for portion in worst:
            shift[portion.group] = shift.get(portion.group, 0) + portion.amount

    def grows(self) -> bool:
        """Whether any group's total can rise."""
        return any(growth > 0 for growth in self.growth.values())

    def shrinks_a_violation(self) -> bool:
        """Whether a violation gets smaller or ends, however the actions in doubt turn out."""
        return any(growth < 0 and group in self.ledger.violated for group, growth in self.growth.items())

    def causes(self, world: World, effects: NetEffects) -> dict[Group, Cause]:
        """The violations that begin, grow or are stuck. Other older ones cost nothing."""
        ledger, found = self.ledger, {}
        for group, (portion, values) in self.entrants.items():
            total = ledger.totals.get(group, 0) + ledger.reserved_totals.get(group, 0) + self.shift.get(group, 0)
            # A rule that cannot be evaluated hides how much worse things get, so it always counts.
            if portion.fault or group in self.stuck or (self.growth[group] > 0 and total > ledger.measure.cap(group)):
                cause = _cause(ledger, portion, values, total, effects)
                found[group] = cause.waiting_for(_in_doubt(world, ledger, group, effects))
        return found


def try_constraints(world: World, effects: NetEffects, assumed: Assumptions) -> tuple[list[Cause], bool]:
    """The violations that the effects create or make larger, and whether they shrink or end one.

    Raises EventError if that takes too many checks.
    """
    world.reserve_for_doubt()
    touched: dict[Measure, list[str]] = {}
    checks = 0
    for entity, written in effects.writes.items():
        whole = entity in effects.deleted or entity not in world.entities or entity in world.undos.holders
        attributes = None if whole else written
        checks += world.graph.checks(entity, attributes)
        for measure in world.measures.affected(kind_of(entity), attributes):
            touched.setdefault(measure, []).append(entity)
    checks += sum(map(len, touched.values()))
    require_few_checks(checks, "write fewer entities at once")
    branch = _Supposition(world, assumed, checks) if assumed else None
    causes: list[Cause] = []
    shrinks = False
    for measure, entities in touched.items():
        ledger = world.violations.ledger(measure)
        tally = Tally(ledger)
        for entity in entities:
            variants = world.variants(entity, measure.reads)
            tally.try_entity(entity, variants, effects, present=entity not in world.undos.holders)
        found = tally.causes(world, effects) if tally.entrants else {}
        if ledger.violated:
            shrinks = shrinks or tally.shrinks_a_violation()
        if branch is not None:
            found = branch.tally(ledger, entities, effects).causes(world, effects) | found
        causes += found.values()
    return causes, shrinks


class _Supposition:
    """The world with a branch's assumptions laid over it."""

    def __init__(self, world: World, assumed: Assumptions, checks: int) -> None:
        self._world, self._assumed = world, assumed
        self._by_kind: dict[str, list[str]] = {}
        for entity in assumed:
            self._by_kind.setdefault(kind_of(entity), []).append(entity)
        self._checks = checks

    def tally(self, ledger: Ledger, written: list[str], effects: NetEffects) -> Tally:
        tally, measure = Tally(ledger), ledger.measure
        for entity in written:
            tally.try_entity(entity, self._variants(measure, entity), effects, present=False)
        # Other entities matter only to a total, and only if it rises.
        if measure.constraint.at_most is not None and tally.grows():
            others = [entity for entity in self._by_kind.get(measure.constraint.kind, ()) if entity not in written]
            self._checks += len(others)
            require_few_checks(self._checks, "merge or discard some of its branch's assumptions")
            for entity in others:
                tally.recount(entity, measure.worst_portions(entity, self._variants(measure, entity)).values())
        return tally

    def _variants(self, measure: Measure, entity: str) -> list[Values] | None:
        overlay = {attribute: claim.value for attribute, claim in self._assumed.get(entity, {}).items()}
        variants = self._world.variants(entity, measure.reads)
        return variants and [variant | overlay for variant in variants]


def _differ(before: Values, after: Values, names: Iterable[str] | None) -> bool:
    names = before.keys() | after.keys() if names is None else names
    return any(not same(before.get(name, ...), after.get(name, ...)) for name in names)


def _in_doubt(world: World, ledger: Ledger, group: Group, effects: NetEffects) -> list[Undo]:
    """A few of the actions in doubt that have a part in a group's total."""
    holders, measure = world.undos.holders, ledger.measure
    entities = {*ledger.reserved.get(group, ()), *(holders.keys() & ledger.members.get(group, ()))}
    entities.update(name for name in holders.keys() & effects.writes if kind_of(name) == measure.constraint.kind)
    actions: set[Undo] = set()
    for entity in nsmallest(NAMED_ACTIONS, entities):
        # An action that holds none of what the rule reads can still decide whether the entity exists.
        actions.update(world.undos.holding(entity, measure.reads) or world.undos.holding(entity, None))
    return sorted(actions, key=step_of)


def _cause(ledger: Ledger, portion: Portion, values: Values, total: int, effects: NetEffects) -> Cause:
    constraint, group = ledger.measure.constraint, portion.group
    excess = None
    if isinstance(group, str):
        entities = [group]
        remedy = (
            f"give {group} values that {constraint.id} can check"
            if portion.fault
            else f"keep {group} out of that state"
        )
    else:
        entities = [entity for entity in ledger.occupants(group) if entity not in effects.writes]
        excess = (total - ledger.measure.cap(group)) / UNIT
        remedy = f"wait for {listing(entities)} to end" if entities else "wait for capacity to be freed"
        if constraint.sum is not None:
            remedy = f"lower {constraint.sum} by {excess:.15g}, or {remedy}"
    return Cause(
        "constraint",
        SEVERITY[constraint.severity],
        ledger.measure.describe(portion, values, total, "would be"),
        remedy if portion.fault or constraint.remedy is None else constraint.remedy,
        entities,
        None,
        constraint.id,
        constraint.severity,
        excess,
    )
