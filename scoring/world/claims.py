"""Claims, and which of them an attribute keeps."""

from collections.abc import Hashable, Iterable, Sequence
from math import exp
from sys import intern
from typing import Any

import orjson

from phigate.models import limits
from phigate.models.errors import EventError
from phigate.models.policy.model import Policy
from phigate.scoring.world.values import fingerprint

EFFECT = "phigate:effect"
"""The source of the claim that an allowed `set` leaves."""

TRUST_TO_RETIRE_AN_EFFECT = 0.5


class StoredClaim:
    """One source's value for an attribute.

    `trust` and `decay` are the policy's; `age_group` and `due`, Freshness's.
    """

    __slots__ = (
        *("value", "source", "confidence", "importance", "type", "observed", "step", "lapsed", "unconfirmed"),
        *("trust", "decay", "age_group", "due", "_fingerprint"),
    )

    def __init__(
        self,
        value: Any,
        source: str,
        confidence: float,
        importance: float,
        claim_type: str,
        observed: float,
        step: int,
        lapsed: bool = False,
        unconfirmed: Sequence[str] = (),
        trust: float = 0.0,
        decay: float = 0.0,
    ) -> None:
        self.value = value
        self.source = source
        self.confidence = confidence
        self.importance = importance
        self.type = claim_type
        self.observed = observed
        self.step = step
        self.lapsed = lapsed
        """True for the effect of an action whose outcome is unknown: it counts as fully stale."""
        self.unconfirmed = tuple(unconfirmed)
        """Why the value is unknown, if it is: the tools whose result was lost, or the actions that it rests on."""
        self.trust = trust
        self.decay = decay
        self.age_group = 0
        self.due = 0.0
        self._fingerprint: Hashable = None

    def row(self) -> tuple[Any, str, float, float, str, float, int, bool, tuple[str, ...]]:
        """What is stored: the constructor's arguments, less those that the policy gives."""
        return (
            self.value,
            self.source,
            self.confidence,
            self.importance,
            self.type,
            self.observed,
            self.step,
            self.lapsed,
            self.unconfirmed,
        )

    def rated(self, policy: Policy) -> "StoredClaim":
        """This claim, now with the policy's trust and decay."""
        self.trust = policy.trust(self.source)
        self.decay = policy.decay(self.type)
        return self

    def but(self, **fields: Any) -> "StoredClaim":
        """A copy with some fields changed."""
        copy = StoredClaim(*self.row(), self.trust, self.decay)
        for name, value in fields.items():
            setattr(copy, name, value)
        return copy

    @property
    def fingerprint(self) -> Hashable:
        """Equal for two claims exactly when their values are the same. Each new claim is compared with all others."""
        if self._fingerprint is None:
            self._fingerprint = fingerprint(self.value)
        return self._fingerprint

    @property
    def strength(self) -> float:
        """trust × confidence."""
        return self.trust * self.confidence

    def freshness(self, now: float) -> float:
        """e^(−decay·age)."""
        return 0.0 if self.lapsed else exp(-self.decay * (now - self.observed))

    def weight(self, now: float) -> float:
        """trust × confidence × freshness."""
        return self.strength * self.freshness(now)


Cell = tuple[StoredClaim, ...]
"""The claims on one attribute, one per source, with the working claim first."""


def cell_of(rows: Iterable[Sequence[Any]]) -> Cell:
    """Stored claims, not yet rated."""
    return tuple([StoredClaim(row[0], intern(row[1]), row[2], row[3], intern(row[4]), *row[5:]) for row in rows])


def rows_of(cell: Cell) -> list[Any]:
    """An attribute's claims as they are stored."""
    return list(map(StoredClaim.row, cell))


def ranked(claims: Iterable[StoredClaim]) -> Cell:
    """Strongest first, then the latest observed, then the latest to arrive. 0.8 × 0.75 ties with 0.6."""
    return tuple(sorted(claims, key=lambda c: (round(c.strength, 12), c.observed, c.step), reverse=True))


def admit(cell: Cell, new: StoredClaim, now: float) -> Cell | None:
    """The attribute's claims once `new` has arrived, or None if it is ignored as out of date."""
    kept = [new]
    for old in cell:
        if new.observed < old.observed:
            if old.source in (new.source, EFFECT):
                return None
            kept.append(old)
        elif old.source != new.source and not _retires(new, old, now):
            kept.append(old)
    return ranked(kept) if len(kept) > 1 else (new,)


def _retires(new: StoredClaim, old: StoredClaim, now: float) -> bool:
    if old.unconfirmed or (old.source == EFFECT and new.trust >= TRUST_TO_RETIRE_AN_EFFECT):
        return True
    return old.weight(now) <= new.weight(now) / 2 and old.trust <= 2 * new.trust


def require_fit(claims: Iterable[StoredClaim | None], holder: str) -> None:
    """Raises EventError if claims are too large to be stored in one record, which each new claim writes again."""
    if len(orjson.dumps([claim and claim.value for claim in claims])) > limits.CLAIMS_BYTES:
        raise EventError(f"{holder} holds at most {limits.CLAIMS_BYTES >> 20} MiB of claims")


def dissent(cell: Cell) -> list[StoredClaim]:
    """The claims that disagree with the working one, strongest first. Any at all make a contradiction."""
    return [claim for claim in cell[1:] if claim.fingerprint != cell[0].fingerprint]
