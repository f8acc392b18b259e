"""Keeps a world at a band's edge from flooding a receiver: bad news passes at once, and good news once it has lasted.

Only a world with good news waiting has state. For any other, the receiver knows the band that the next alert leaves.
"""

from typing import NamedTuple

from phigate.models.messages import Alert, Band

_GRAVITY: dict[Band, int] = {"healthy": 0, "monitor": 1, "pause": 2}


class _Recovery(NamedTuple):
    """The world has been in `alert.band` or a better one since the time `since`, and the record at `offset`."""

    alert: Alert
    since: float
    offset: int


class _Waiting(NamedTuple):
    told: Band
    recoveries: list[_Recovery]
    """Each is better and younger than the one before."""
    doubted: bool = False
    """Whether the receiver may have heard of a recovery already."""


class Debouncer:
    def __init__(self) -> None:
        self._worlds: dict[str, _Waiting] = {}
        self._oldest = float("inf")

    @property
    def first_offset(self) -> int | None:
        """Where to start reading, to rebuild all that waits."""
        return min((waiting.recoveries[0].offset for waiting in self._worlds.values()), default=None)

    def admit(self, alert: Alert, at: float, offset: int) -> list[Alert]:
        """The alert, if it is to be delivered now."""
        if alert.kind != "band" or alert.previous_band is None:
            return [alert]
        told, recoveries, doubted = self._worlds.pop(alert.world, _Waiting(alert.previous_band, []))
        if doubted and _GRAVITY[alert.band] > _GRAVITY[alert.previous_band]:
            return [alert]
        if _GRAVITY[alert.band] > _GRAVITY[told]:
            return [_leaving(told, alert)]
        if alert.band != told:
            while recoveries and _GRAVITY[recoveries[-1].alert.band] <= _GRAVITY[alert.band]:
                _, at, offset = recoveries.pop()
            # Two workers' clocks differ.
            at = max(at, recoveries[-1].since) if recoveries else at
            self._worlds[alert.world] = _Waiting(told, [*recoveries, _Recovery(alert, at, offset)], doubted)
            self._oldest = min(self._oldest, at)
        return []

    def doubt(self) -> None:
        """A crash can hide that a recovery went out. The relapse after it must not be dropped as no news."""
        self._worlds = {world: waiting._replace(doubted=True) for world, waiting in self._worlds.items()}

    def release(self, cutoff: float) -> list[Alert]:
        """For each world, the best band that it has kept since `cutoff`, if the receiver has not been told of it."""
        if cutoff < self._oldest:
            return []
        released = []
        for world, (told, recoveries, doubted) in list(self._worlds.items()):
            if lasted := [recovery.alert for recovery in recoveries if recovery.since <= cutoff]:
                released.append(_leaving(told, lasted[-1]))
                del self._worlds[world]
                if younger := recoveries[len(lasted) :]:
                    self._worlds[world] = _Waiting(lasted[-1].band, younger, doubted)
        self._oldest = min((waiting.recoveries[0].since for waiting in self._worlds.values()), default=float("inf"))
        return released


def _leaving(told: Band, alert: Alert) -> Alert:
    """The alert as a change from the band that the receiver last heard of."""
    if alert.previous_band == told:
        return alert
    message = f"{alert.world} went from {told} to {alert.band}, with Φ {alert.coherence_score:.2f}"
    return alert.model_copy(update={"previous_band": told, "message": message})
