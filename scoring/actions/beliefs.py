"""What an action relies on, held against the claims."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pydantic import MISSING

from phigate.models.effects import Reliance
from phigate.models.policy.settings import SEVERITY
from phigate.scoring.actions.causes import Cause
from phigate.scoring.world.branches import Assumptions
from phigate.scoring.world.claims import StoredClaim
from phigate.scoring.world.doubt import possible_claims
from phigate.scoring.world.freshness import is_stale
from phigate.scoring.world.undo import Undo
from phigate.scoring.world.values import same, shown
from phigate.scoring.world.world import World


@dataclass(slots=True)
class Belief:
    """A reliance, with the working claim that it meets. `doubt` is its x in r_e."""

    reliance: Reliance
    claim: StoredClaim | None
    invalidated_by: str | None
    doubt: float
    avoidable_doubt: float
    """The same, without the ageing of a claim that is not yet stale."""
    absence: str = "has never been observed"
    """What to say if there is no claim."""
    waits_for: Sequence[Undo] = ()

    @property
    def code(self) -> str:
        """The reason code of its doubt."""
        return "missing" if self.claim is None else "stale" if self.invalidated_by is None else "invalidated"

    def unmet(self, now: float) -> Cause | None:
        """A high cause, if the claim lacks the value or is older than the action allows."""
        reliance, claim = self.reliance, self.claim
        if claim is None:
            if reliance.value is MISSING and reliance.max_age is None:
                return None
            return self._cause("missing", self.absence, "high")
        if reliance.value is not MISSING and not same(reliance.value, claim.value):
            verb = "may be" if self.waits_for else "is"
            return self._cause("belief", f"{verb} {shown(claim.value)}, not {shown(reliance.value)}", "high")
        if reliance.max_age is not None and now - claim.observed > reliance.max_age:
            age = f"was observed {now - claim.observed:.0f} s ago, and the action allows {reliance.max_age:g} s"
            return self._cause("stale", age, "high")
        return None

    def doubted(self, now: float) -> Cause:
        """Why relying on it is an exposure."""
        if self.claim is None:
            return self._cause(self.code, self.absence)
        if self.invalidated_by is not None:
            return self._cause(self.code, f"is out of date, because {self.invalidated_by} has changed")
        if self.claim.lapsed:
            return self._cause(self.code, "was set by an action whose outcome is unknown")
        facts = f"{now - self.claim.observed:.0f} s ago (freshness {self.claim.freshness(now):.2f}"
        return self._cause(self.code, f"was observed {facts}, confidence {self.claim.confidence:g})")

    def _cause(self, code: str, state: str, severity: str | None = None) -> Cause:
        entity, attribute = self.reliance.entity, self.reliance.attribute
        remedy = f"re-verify {attribute} of {entity}, then propose again"
        size = SEVERITY[severity] if severity else self.doubt
        cause = Cause(code, size, f"{attribute} of {entity} {state}", remedy, [entity], attribute, None, severity)
        return cause.waiting_for(self.waits_for)


def beliefs_of(world: World, relies_on: Sequence[Reliance], assumed: Assumptions) -> list[Belief]:
    """A session on a branch takes its beliefs from that branch. An attribute in doubt counts at its worst."""
    beliefs = []
    for reliance in relies_on:
        entity, attribute = reliance.entity, reliance.attribute
        if entity in assumed and attribute in assumed[entity]:
            beliefs.append(_belief(world, reliance, assumed[entity][attribute]))
        elif entity in world.undos.holders:
            beliefs.append(_worst_belief(world, reliance))
        else:
            cell = world.cell(entity, attribute)
            beliefs.append(_belief(world, reliance, cell[0] if cell else None))
    return beliefs


def _belief(world: World, reliance: Reliance, claim: StoredClaim | None) -> Belief:
    invalidated_by = world.graph.invalidated_by(reliance.entity)
    if claim is not None and claim.unconfirmed:
        return Belief(reliance, None, invalidated_by, 1.0, 1.0, "is unknown until it is observed again")
    if claim is None or invalidated_by:
        return Belief(reliance, claim, invalidated_by, 1.0, 1.0)
    doubt = 1 - claim.confidence * claim.freshness(world.now)
    return Belief(reliance, claim, None, doubt, doubt if is_stale(claim, world.now) else 1 - claim.confidence)


def _worst_belief(world: World, reliance: Reliance) -> Belief:
    claims, actions = possible_claims(world.entities, world.undos, (reliance.entity, reliance.attribute))
    possible = [_belief(world, reliance, claim) for claim in claims or [None]]
    if actions:
        possible = [replace(belief, absence="may be missing", waits_for=actions) for belief in possible]
    mu = world.policy.risk_weights

    def badness(belief: Belief) -> tuple[bool, float]:
        distrust = 0.0 if belief.claim is None else 1 - belief.claim.trust
        return belief.unmet(world.now) is not None, mu.exposure * belief.doubt + mu.provenance * distrust

    return max(possible, key=badness)
