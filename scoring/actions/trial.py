"""Tries an action's effects against the constraints, without changing the world.

Only the ledgers and groups that the effects touch are looked at. Each is tried as the world stands, and again with held
entities at their worst if there are any. If the session has a branch, both are tried there too.
"""

from phigate.models.fields import kind_of
from phigate.models.policy.settings import SEVERITY
from phigate.scoring.actions.causes import Cause, listing
from phigate.scoring.world.branches import Assumptions
from phigate.scoring.world.claims import Claim
from phigate.scoring.world.effects import Plan
from phigate.scoring.world.values import Values
from phigate.scoring.world.violations import UNIT, Group, Ledger, Share
from phigate.scoring.world.world import World

Touched = list[tuple[str, Values]]
"""Entities, each with its values after the effects."""


class Tally:
    """How the effects move one ledger's totals."""

    __slots__ = ("entrants", "ledger", "moves")

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.moves: dict[Group, int] = {}
        self.entrants: dict[Group, tuple[Share, Values]] = {}

    def take(self, share: Share | None) -> None:
        """An entity's share before the effects."""
        if share is not None:
            self.moves[share.group] = self.moves.get(share.group, 0) - share.amount

    def give(self, share: Share | None, values: Values) -> None:
        """An entity's share after the effects."""
        if share is not None:
            self.moves[share.group] = self.moves.get(share.group, 0) + share.amount
            self.entrants[share.group] = share, values

    def shrinks_a_violation(self) -> bool:
        """Whether a violation gets smaller or ends."""
        return any(move < 0 and group in self.ledger.violated for group, move in self.moves.items())

    def causes(self, plan: Plan, *extra: dict[Group, int]) -> dict[Group, Cause]:
        """The violations that begin or grow, with `extra` added to the totals. Older ones cost nothing."""
        ledger, found = self.ledger, {}
        for group, (share, values) in self.entrants.items():
            total = ledger.totals.get(group, 0) + self.moves[group]
            for totals in extra:
                total += totals.get(group, 0)
            # A rule that cannot be evaluated hides how much worse things get, so it always counts.
            if share.fault is not None or (self.moves[group] > 0 and total > ledger.cap(group)):
                found[group] = _cause(ledger, share, values, total, plan)
        return found


def try_constraints(world: World, plan: Plan, assumed: Assumptions) -> tuple[list[Cause], bool]:
    """The violations that the effects create or make larger, and whether they shrink or end one."""
    touched: dict[Ledger, Touched] = {}
    held = False
    for entity, written in plan.writes.items():
        whole = entity in plan.deleted or entity not in world.entities
        if ledgers := world.violations.affected(kind_of(entity), None if whole else written):
            after = plan.after(entity, world.values(entity))
            held = held or entity in world.undos.leases
            for ledger in ledgers:
                touched.setdefault(ledger, []).append((entity, after))
    causes: list[Cause] = []
    shrinks = False
    for ledger, entities in touched.items():
        tally = Tally(ledger)
        for entity, after in entities:
            tally.take(ledger.shares.get(entity))
            tally.give(ledger.share(entity, after), after)
        found = tally.causes(plan) if tally.entrants else {}
        if ledger.violated:
            shrinks = shrinks or tally.shrinks_a_violation()
        if held:
            found |= _suppose(world, plan, ledger, entities, {}, at_worst=True)
        elif ledger.reserved:
            found |= tally.causes(plan, ledger.reserved_totals)
        for at_worst in (False, True) if assumed else ():
            found = _suppose(world, plan, ledger, entities, assumed, at_worst=at_worst) | found
        causes += found.values()
    return causes, shrinks


def _suppose(
    world: World, plan: Plan, ledger: Ledger, entities: Touched, assumed: Assumptions, *, at_worst: bool
) -> dict[Group, Cause]:
    """Tries the effects with assumptions laid over the world.

    Capacity is freed only on success, so `at_worst` counts a held entity by its old or new values, whichever is worse.
    """

    def variants(entity: str, claims: dict[str, Claim]) -> list[Values] | None:
        values, overlay = world.values(entity), {attribute: claim.value for attribute, claim in claims.items()}
        found = world.undos.variants(entity, values, ledger.reads) if at_worst else [values]
        return found and [variant | overlay for variant in found]

    shift = Tally(ledger)
    for entity, claims in assumed.items():
        if kind_of(entity) == ledger.constraint.kind:
            for share in ledger.worst_shares(entity, variants(entity, {})).values():
                shift.take(share)
            for share in ledger.worst_shares(entity, variants(entity, claims)).values():
                shift.give(share, {})
    tally = Tally(ledger)
    for entity, values in entities:
        befores = variants(entity, assumed.get(entity, {}))
        afters = befores and [plan.after(entity, before) for before in befores]
        for share in ledger.worst_shares(entity, befores).values():
            tally.take(share)
        for share in ledger.worst_shares(entity, afters).values():
            tally.give(share, next((after for after in afters or () if ledger.share(entity, after) == share), values))
    return tally.causes(plan, shift.moves, ledger.reserved_totals if at_worst else {})


def _cause(ledger: Ledger, share: Share, values: Values, total: int, plan: Plan) -> Cause:
    constraint, group = ledger.constraint, share.group
    excess = None
    if isinstance(group, str):
        entities = [group]
        remedy = (
            f"give {group} values that {constraint.id} can check" if share.fault else f"keep {group} out of that state"
        )
    else:
        entities = [entity for entity in ledger.occupants(group) if entity not in plan.writes]
        excess = (total - ledger.cap(group)) / UNIT
        remedy = f"wait for {listing(entities)} to end" if entities else "wait for capacity to be freed"
        if constraint.sum is not None:
            remedy = f"lower {constraint.sum} by {excess:.15g}, or {remedy}"
    return Cause(
        "constraint",
        SEVERITY[constraint.severity],
        ledger.describe(share, values, total, "would be"),
        remedy if share.fault or constraint.remedy is None else constraint.remedy,
        entities,
        None,
        constraint.id,
        constraint.severity,
        excess,
    )
