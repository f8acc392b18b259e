"""Scores one action against a world, and changes nothing."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from phigate.models.errors import EventError
from phigate.models.events import Action
from phigate.models.kinds import suggest
from phigate.models.text import TextScores
from phigate.scoring.actions import conflicts, risk
from phigate.scoring.actions.accounts import Account, UnscorableCall, Work, account_of, unscorable
from phigate.scoring.actions.beliefs import Belief, beliefs_of
from phigate.scoring.actions.breakage import broken_edges, may_touch_edges
from phigate.scoring.actions.causes import Cause
from phigate.scoring.actions.trial import try_constraints
from phigate.scoring.world.branches import Assumptions
from phigate.scoring.world.effects import NetEffects
from phigate.scoring.world.world import World

WORTH_LISTING = 0.1
"""How much a gradual cause must add to R for a block to name it."""
_LISTED_CONTRADICTIONS = 64

Weighed = tuple[float, Cause]
"""A cause, with what it would add to R by itself."""


@dataclass(slots=True)
class Assessment:
    """An action's risk, and what it is made of. With a `stop` it could not be scored, and that says why."""

    score: float
    terms: risk.Risk
    effects: NetEffects | None = None
    lease: float = 0.0
    free: bool = False
    """A repair or a read needs and spends no budget."""
    stop: Cause | None = None
    failures: Sequence[Cause] = ()
    broken_edges: Sequence[Cause] = ()
    contradictions: Sequence[Cause] = ()
    beliefs: Sequence[Belief] = ()
    text_doubts: Sequence[Cause] = ()
    dependents: int = 0

    @property
    def is_critical(self) -> bool:
        """Whether it has a cause that blocks whatever the weights."""
        return any(cause.severity == "critical" for cause in self.failures)

    def causes(self, world: World, coherence: float) -> list[Weighed]:
        """What a block lists: every cause that either holds or does not, then the gradual ones that matter."""
        mu = world.policy.risk_weights
        strongest = sorted(self.contradictions, key=lambda cause: -cause.size)[:_LISTED_CONTRADICTIONS]
        listed = [(mu.constraint * cause.size, cause) for cause in self.failures]
        listed += [(mu.dependency * cause.size, cause) for cause in self.broken_edges]
        listed += [(mu.contradiction * cause.size, cause) for cause in strongest]
        if self.effects is None:
            return listed
        # Whatever made R pass ε must be named, even if that is many small things.
        explained = sum(weight for weight, _ in listed) > world.policy.epsilon or self.score <= world.policy.epsilon
        gradual = self._gradual(world, coherence, WORTH_LISTING)
        if not gradual and not explained:
            gradual = self._gradual(world, coherence, self.score / 10)
        return sorted(listed + gradual, key=lambda weighed: (weighed[1].severity != "critical", -weighed[0]))

    def _gradual(self, world: World, coherence: float, least: float) -> list[Weighed]:
        mu, terms, now = world.policy.risk_weights, self.terms, world.now
        doubts = [belief.doubted(now) for belief in self.beliefs if mu.exposure * belief.doubt >= least]
        unmet = {(cause.code, *cause.entities, cause.attribute) for cause in self.failures} if doubts else ()
        doubts = [cause for cause in doubts if (cause.code, *cause.entities, cause.attribute) not in unmet]
        doubts += [cause for cause in self.text_doubts if mu.exposure * cause.size >= least]
        if terms.exposure and mu.exposure * (1 - coherence) >= least:
            remedy = "re-verify stale claims, and settle violations and contradictions"
            doubts.append(Cause("incoherent", 1 - coherence, f"the world's Φ is {coherence:.2f}", remedy))
        found = [(mu.exposure * cause.size, cause) for cause in doubts]
        for belief in self.beliefs:
            reliance, claim = belief.reliance, belief.claim
            if claim is not None and (weight := mu.provenance * (1 - claim.trust)) >= least:
                what = f"{reliance.attribute} of {reliance.entity}"
                message = f"{what} comes from {claim.source}, which has trust {claim.trust:g}"
                remedy = f"re-verify {what} with a more trusted source"
                cause = Cause("untrusted", 1 - claim.trust, message, remedy, [reliance.entity], reliance.attribute)
                found.append((weight, cause))
        if (weight := mu.propagation * terms.propagation) >= least:
            message = f"at least {self.dependents} other entities depend on what it writes"
            found.append((weight, Cause("reach", terms.propagation, message, "act on less at once")))
        return found


def assess(world: World, action: Action, assumed: Assumptions, coherence: float, text: TextScores | None) -> Assessment:
    """R(a) and its causes. `coherence` is the Φ of the world as the action finds it."""
    policy = world.policy
    tool = policy.tool(action.name)
    if tool is None and policy.tools and policy.unknown_tools == "refuse":
        message = f"the policy does not list the tool {action.name}{suggest(action.name, policy.tools)}"
        refused = _unscorable(Cause("unknown_tool", 1.0, message, "use a listed tool, or have this one listed"))
        with suppress(EventError):  # shadow mode applies the effects that it states
            return replace(refused, effects=NetEffects(world, action.effects), lease=action.lease)
        return refused
    try:
        if tool is None:
            account = Account(Work(action.effects, action.relies_on), action.lease)
        else:
            account = account_of(world, action, tool, assumed)
        effects = NetEffects(world, account.work.effects)
        if tool is not None and tool.read_only:
            terms = risk.Risk(constraint=risk.any_of(account.failed_rules))
            score = terms.score(policy.risk_weights)
            return Assessment(score, terms, effects, account.lease, free=True, failures=account.failed_rules)
        if text is not None and text.error is not None:
            message = f"its text cannot be scored: {text.error}"
            cause = Cause("unscorable", 1.0, message, "propose it again with a new id, or tell an operator")
            return replace(_unscorable(cause), effects=effects, lease=account.lease)
        assessment = _score(world, account, account.work, effects, assumed, coherence, text)
        for work in account.other_work:
            other = _score(world, account, work, NetEffects(world, work.effects), assumed, coherence, text)
            assessment = _worse(assessment, other, account)
        return assessment
    except UnscorableCall as call:
        return _unscorable(call.cause, call.failed_rules)
    except EventError as error:
        return _unscorable(unscorable(error))


def _worse(present: Assessment, other: Assessment, account: Account) -> Assessment:
    """The worse of an action's assessments in two states. Its effects stay those of the world as it stands."""
    effects, other_effects = present.effects, other.effects
    assert effects is not None and other_effects is not None
    effects.doubt_where_unlike(other_effects, account.waits_for, account.unconfirmed)
    free = present.free and other.free
    if (other.is_critical, other.score) <= (present.is_critical, present.score):
        return replace(present, free=free)
    failures, broken = (
        [cause if cause.waits_for else cause.waiting_for(account.waits_for) for cause in causes]
        for causes in (other.failures, other.broken_edges)
    )
    return replace(other, effects=effects, free=free, failures=failures, broken_edges=broken)


def _score(
    world: World,
    account: Account,
    work: Work,
    effects: NetEffects,
    assumed: Assumptions,
    coherence: float,
    text: TextScores | None,
) -> Assessment:
    beliefs = beliefs_of(world, work.relies_on, assumed)
    violations, shrinks = try_constraints(world, effects, assumed)
    failures = [*violations, *account.failed_rules, *conflicts.lease_conflicts(world, effects)]
    failures += [cause for belief in beliefs if (cause := belief.unmet(world.now))]
    if world.policy.kinds:
        failures += conflicts.wrong_types(world, effects)
    linked = may_touch_edges(world, effects)
    broken = list(broken_edges(world, effects)) if linked else []
    dependents = (
        world.graph.count_dependents(effects.writes, risk.PROPAGATION_HOPS, risk.PROPAGATION_MOST) if linked else 0
    )
    contradictions = list(conflicts.nearby_contradictions(world, effects, beliefs)) if world.contradictions else []
    doubts = list(risk.text_doubts(text)) if text is not None else []
    terms = risk.Risk(
        risk.any_of(failures),
        risk.dependency_breakage(broken),
        risk.any_of(contradictions),
        risk.exposure(beliefs, doubts, coherence),
        risk.provenance_fragility(beliefs),
        risk.propagation(dependents),
    )
    score, repair = terms.score(world.policy.risk_weights), shrinks and not failures
    return Assessment(
        score,
        terms,
        effects,
        account.lease,
        repair,
        None,
        failures,
        broken,
        contradictions,
        beliefs,
        doubts,
        dependents,
    )


def _unscorable(cause: Cause, failed_rules: Sequence[Cause] = ()) -> Assessment:
    return Assessment(1.0, risk.Risk(constraint=risk.any_of(failed_rules)), stop=cause, failures=failed_rules)
