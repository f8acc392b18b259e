"""What an action relies on, held against the claims."""

from collections.abc import Sequence
from typing import NamedTuple

from pydantic import MISSING

from phigate.models.effects import Reliance
from phigate.models.policy.settings import SEVERITY
from phigate.scoring.actions.causes import Cause
from phigate.scoring.world.branches import Assumptions
from phigate.scoring.world.claims import Claim
from phigate.scoring.world.values import Values, same, shown
from phigate.scoring.world.world import World


class Belief(NamedTuple):
    """A reliance, with the working claim that it meets. `doubt` is its x in r_e."""

    reliance: Reliance
    claim: Claim | None
    invalidated_by: str | None
    doubt: float

    def unmet(self, now: float) -> Cause | None:
        """A high cause, if the claim lacks the value or is older than the action allows."""
        reliance, claim = self.reliance, self.claim
        if claim is None:
            if reliance.value is MISSING and reliance.max_age is None:
                return None
            return self._cause("missing", "has never been observed", "high")
        if reliance.value is not MISSING and not same(reliance.value, claim.value):
            return self._cause("belief", f"is {shown(claim.value)}, not {shown(reliance.value)}", "high")
        if reliance.max_age is not None and now - claim.observed > reliance.max_age:
            age = f"was observed {now - claim.observed:.0f} s ago, and the action allows {reliance.max_age:g} s"
            return self._cause("stale", age, "high")
        return None

    def doubted(self, now: float) -> Cause:
        """Why relying on it is an exposure."""
        if self.claim is None:
            return self._cause("missing", "has never been observed")
        if self.invalidated_by is not None:
            return self._cause("invalidated", f"is out of date, because {self.invalidated_by} has changed")
        if self.claim.lapsed:
            return self._cause("stale", "was set by an action whose lease ran out with no outcome")
        facts = f"{now - self.claim.observed:.0f} s ago (freshness {self.claim.freshness(now):.2f}"
        return self._cause("stale", f"was observed {facts}, confidence {self.claim.confidence:g})")

    def _cause(self, code: str, state: str, severity: str | None = None) -> Cause:
        entity, attribute = self.reliance.entity, self.reliance.attribute
        remedy = f"re-verify {attribute} of {entity}, then propose again"
        size = SEVERITY[severity] if severity else self.doubt
        return Cause(code, size, f"{attribute} of {entity} {state}", remedy, [entity], attribute, None, severity)


def believed_values(world: World, entity: str, assumed: Assumptions) -> Values:
    """An entity's values as a branch sees them."""
    return world.values(entity) | {attribute: claim.value for attribute, claim in assumed.get(entity, {}).items()}


def beliefs_of(world: World, relies_on: Sequence[Reliance], assumed: Assumptions) -> list[Belief]:
    """A session on a branch takes its beliefs from that branch."""
    beliefs = []
    for reliance in relies_on:
        claim = assumed[reliance.entity].get(reliance.attribute) if reliance.entity in assumed else None
        if claim is None and (cell := world.cell(reliance.entity, reliance.attribute)):
            claim = cell[0]
        invalidated_by = world.graph.invalidated_by(reliance.entity)
        doubt = 1.0 if claim is None or invalidated_by else 1 - claim.confidence * claim.freshness(world.now)
        beliefs.append(Belief(reliance, claim, invalidated_by, doubt))
    return beliefs
