import random
from itertools import pairwise

import pytest

from phigate.alerts import progress as progress_module
from phigate.alerts.progress import Bookmark, Progress
from tests.phigate.alerts.samples import alert, change

BANDS = ["healthy", "monitor", "pause"]


def walk(progress, *bands, start=1000, step=1):
    """The (previous, band) pairs that are delivered while a world goes through `bands`."""
    changes = [change(previous, band) for previous, band in pairwise(bands)]
    return moves(owed for n, one in enumerate(changes) for owed in progress.take(one, start + n * step, n))


def moves(alerts):
    return [(one.previous_band, one.band) for one in alerts]


@pytest.fixture
def progress():
    return Progress(Bookmark(0, 0), settle=60)


def test_each_worsening_is_delivered_at_once(progress):
    assert walk(progress, "healthy", "monitor", "pause") == [("healthy", "monitor"), ("monitor", "pause")]


def test_flapping_is_one_worsening_and_one_recovery(progress):
    assert walk(progress, *["healthy", "monitor"] * 200, "healthy") == [("healthy", "monitor")]
    assert progress.settle(1399 + 59) == []
    assert moves(progress.settle(1399 + 60)) == [("monitor", "healthy")]


def test_flapping_that_ends_badly_has_no_recovery(progress):
    assert walk(progress, *["healthy", "monitor"] * 5) == [("healthy", "monitor")]
    assert progress.settle(10**6) == []


def test_a_worsening_past_the_known_band_is_told_from_that_band(progress):
    walk(progress, "healthy", "monitor", "healthy")
    [told] = progress.take(change("healthy", "pause"), 1002, 2)
    assert (told.previous_band, told.message) == ("monitor", "acme went from monitor to pause, with Φ 0.70")


def test_flapping_at_the_upper_edge_does_not_hide_the_end_of_a_pause(progress):
    assert walk(progress, "pause", *["healthy", "monitor"] * 100) == [("pause", "monitor")]


def test_a_backlog_is_damped_by_when_it_was_written(progress):
    bands = ["healthy", "pause", "healthy", "pause"]
    assert walk(progress, *bands, step=61) == list(pairwise(bands))


def test_settle_zero_delivers_every_change():
    bands = ["healthy", "pause", "monitor", "healthy", "monitor"]
    assert walk(Progress(Bookmark(0, 0), settle=0), *bands, step=0) == list(pairwise(bands))


def test_other_alerts_pass_while_a_recovery_waits_and_repeats_do_not(progress):
    walk(progress, "pause", "healthy")
    lease = alert()
    assert [progress.take(lease, 1001, offset) for offset in (1, 2)] == [[lease], []]


def test_an_offset_that_an_operator_set_is_a_fresh_start():
    assert Bookmark.from_commit(7, "") == Bookmark(7, 7)


class Crash(Exception):
    pass


class Simulation:
    """The relay's loop over a list, which crashes before a delivery or a commit with the chance `crashes`."""

    def __init__(self, rng, crashes):
        self.rng, self.crashes = rng, crashes
        self.log, self.heard, self.committed, self.progress = [], [], Bookmark(0, 0), None

    def catch_up(self, now):
        while True:
            try:
                return self._catch_up(now)
            except Crash:
                self.progress = None

    def _catch_up(self, now):
        if self.progress is None:
            bookmark = Bookmark.from_commit(self.committed.offset, self.committed.note)
            self.progress = Progress(bookmark, settle=10)
            for record in self.log[bookmark.start : bookmark.offset]:
                self.progress.recall(*record)
            self.progress.resume()
        for record in self.log[self.progress.bookmark.offset :]:
            self._deliver(self.progress.take(*record))
        if owed := self.progress.settle(now):
            self._deliver(owed)

    def _deliver(self, alerts):
        for one in [*alerts, None]:
            if self.rng.random() < self.crashes:
                raise Crash
            self.heard += [one] if one else []
        self.committed = self.progress.bookmark

    def known(self):
        return dict.fromkeys("abc", "healthy") | {one.world: one.band for one in self.heard if one.kind == "band"}


@pytest.mark.parametrize("crashes", [0, 0.15])
def test_across_restarts_a_receiver_never_thinks_too_well_of_a_world_and_ends_up_right(crashes, monkeypatch):
    monkeypatch.setattr(progress_module, "REMEMBERED_IDS", 4)
    for seed in range(150):
        rng = random.Random(seed)
        relay, bands, now, leases = Simulation(rng, crashes), dict.fromkeys("abc", "healthy"), 1000, set()
        for _ in range(60):
            now += rng.choice([0, 1, 2, 9])
            relay.catch_up(now)
            world, band = rng.choice("abc"), rng.choice(BANDS)
            one = alert(world) if band == bands[world] else change(bands[world], band, world)
            bands[world] = band
            leases |= {one.id} if one.kind == "lease" else set()
            for _ in range(rng.choice([1, 1, 2])):
                relay.log.append((one, now - rng.choice([0, 0, 3, 12]), len(relay.log)))
                relay.progress = None if rng.random() < 0.3 else relay.progress
                relay.catch_up(now)
            assert all(BANDS.index(relay.known()[name]) >= BANDS.index(bands[name]) for name in bands), seed
        relay.catch_up(now + 10)
        assert relay.known() == bands, seed
        ids = [one.id for one in relay.heard]
        assert leases <= set(ids), seed
        assert crashes or sum(one.kind == "lease" for one in relay.heard) == len(leases), seed
