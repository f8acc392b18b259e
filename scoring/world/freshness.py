"""V_k and the count of stale claims, at a cost that does not grow with the number of claims.

Claims of one decay age together: Σ importance·e^(−decay·(now − observed)) is e^(−decay·(now − start)) times a sum that
only changes when a claim comes or goes. Time is cut into eras of 32 e-folds, each with its own `start`, so that nothing
overflows, and only the last two eras are read: older ones add under 1e-13. The sums are integers, so they do not drift,
and a world that was rebuilt from storage scores bit for bit like one that was not.
"""

from collections.abc import Iterable, Mapping
from heapq import heapify, heappop, heappush
from math import exp, fsum, inf, log

from phigate.models.policy.model import DEFAULT_DECAY, Policy
from phigate.scoring.world.claims import Cell, StoredClaim

FRESH, STALE, DORMANT = range(3)

_SCALE = 2.0**80
_HALF_LIFE = log(2)
_ERA_E_FOLDS = 32


class Freshness:
    """The running sums over the working claims of a world's `entities`."""

    def __init__(self, policy: Policy, entities: Mapping[str, Mapping[str, Cell]]) -> None:
        self.stale = 0
        self._entities = entities
        self._dormant_after = policy.dormant_after
        self._claims = 0
        self._dormant = 0
        self._importance = 0
        decays = sorted({DEFAULT_DECAY, *(listed.decay for listed in policy.claim_types.values())})
        self._eras: dict[float, tuple[float, dict[float, int]]] = {
            decay: (_ERA_E_FOLDS / max(decay, 1e-12), {}) for decay in decays
        }
        self._due: list[tuple[float, str, str]] = []
        """When to look at an attribute again: no later than its working claim goes stale or dormant."""

    def value(self, now: float) -> float:
        """V_k: the mean freshness of the claims that are not dormant, weighted by importance."""
        if not self._importance:
            return 0.0 if self._claims and self._dormant == self._claims else 1.0
        total = 0.0
        for decay, (length, sums) in self._eras.items():
            if sums:
                era = now // length
                if era in sums:
                    total += sums[era] * exp(decay * (era * length - now))
                if era - 1 in sums:
                    total += sums[era - 1] * exp(decay * ((era - 1) * length - now))
        return min(1.0, total / self._importance)

    def lost_to(self, claims: Iterable[StoredClaim], now: float) -> float:
        """How much V_k has fallen by the ageing of these claims."""
        if not self._importance:
            return 1 - self.value(now)
        lost = fsum(
            claim.importance * (1 - claim.freshness(now)) for claim in claims if not self._is_dormant(claim, now)
        )
        return lost * _SCALE / self._importance

    def add(self, entity: str, attribute: str, claim: StoredClaim, now: float) -> None:
        """Counts a claim that has become a working one."""
        stale_at = _stale_at(claim)
        if now <= stale_at:
            claim.age_group, claim.due = FRESH, stale_at
        elif not self._is_dormant(claim, now):
            claim.age_group, claim.due = STALE, claim.observed + self._dormant_after
        else:
            claim.age_group, claim.due = DORMANT, inf
        self._count(claim, 1)
        if claim.due != inf:
            heappush(self._due, (claim.due, entity, attribute))

    def remove(self, claim: StoredClaim) -> None:
        """Stops counting a claim."""
        self._count(claim, -1)

    def replace(self, entity: str, attribute: str, old: StoredClaim, new: StoredClaim, now: float) -> None:
        """`remove`, then `add`. It is quicker when a fresh claim is only observed again, as most are."""
        length, sums = self._eras[new.decay]
        era = new.observed // length
        alike = new.decay == old.decay and new.importance == old.importance and not new.lapsed
        if alike and old.age_group == FRESH and old.observed <= new.observed and old.observed // length == era:
            term = _term(new, era * length)
            sums[era] = sums.get(era, 0) + term - _term(old, era * length)
            new.age_group, new.due = FRESH, old.due
        else:
            self.remove(old)
            self.add(entity, attribute, new, now)

    def advance(self, now: float) -> None:
        """Moves on the claims that have gone stale or dormant."""
        while self._due and self._due[0][0] < now:
            due, entity, attribute = heappop(self._due)
            if claim := self._claim_due(due, entity, attribute):
                self.remove(claim)
                self.add(entity, attribute, claim, now)
        if len(self._due) > 2 * self._claims + 64:
            self._due = [entry for entry in set(self._due) if self._claim_due(*entry)]
            heapify(self._due)

    def _is_dormant(self, stale: StoredClaim, now: float) -> bool:
        return now > stale.observed + self._dormant_after

    def _claim_due(self, due: float, entity: str, attribute: str) -> StoredClaim | None:
        cell = self._entities.get(entity, {}).get(attribute)
        return cell[0] if cell and cell[0].due == due else None

    def _count(self, claim: StoredClaim, sign: int) -> None:
        self._claims += sign
        if claim.age_group != FRESH:
            if claim.age_group == DORMANT:
                self._dormant += sign
                return
            self.stale += sign
        self._importance += sign * int(claim.importance * _SCALE)
        if not claim.lapsed:
            length, sums = self._eras[claim.decay]
            era = claim.observed // length
            if total := sums.get(era, 0) + sign * _term(claim, era * length):
                sums[era] = total
            else:
                sums.pop(era, None)


def is_stale(claim: StoredClaim, now: float) -> bool:
    """Whether a claim's freshness is below a half."""
    return now > _stale_at(claim)


def _stale_at(claim: StoredClaim) -> float:
    return -inf if claim.lapsed else claim.observed + _HALF_LIFE / claim.decay if claim.decay else inf


def _term(claim: StoredClaim, start: float) -> int:
    """What a claim adds to the sum of the era that begins at `start`."""
    return int(claim.importance * _SCALE * exp(claim.decay * (claim.observed - start)))
