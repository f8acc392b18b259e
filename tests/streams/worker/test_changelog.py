"""The commit protocol against a real broker, with each race played in a fixed order."""

import time

import pytest

from phigate.streams.kafka import Topics, ensure_topics
from phigate.streams.worker.changelog import Changelog
from phigate.streams.worker.commits import COMMIT_KEY, Commit
from phigate.streams.worker.internals.batches import build_batch
from phigate.streams.worker.internals.cluster import Cluster, Fenced
from phigate.streams.worker.snapshots import MAX_AGE_SECONDS, Snapshot, load_snapshot, save_snapshot


@pytest.fixture
async def cluster(connection):
    cluster = Cluster(connection, await ensure_topics(connection, 1))
    await cluster.start()
    yield cluster
    await cluster.stop()


@pytest.fixture
def changelog(cluster, connection):
    return lambda: Changelog(cluster, Topics(connection.prefix), 0)


def commit(position, lineage="first"):
    return COMMIT_KEY, Commit(lineage, 1, position, {}, []).encode()


def state(image):
    return {key: value for key, value in image.items() if key.startswith(b"[")}


async def owner(changelog, *commits):
    log = changelog()
    await log.take_over(None)
    for entries in commits:
        await log.commit(entries)
    return log


async def test_the_next_owner_finds_what_was_committed_and_not_what_was_deleted(changelog):
    await owner(changelog, [(b"[a]", b"1"), (b"[b]", b"1"), commit(1)], [(b"[a]", None), (b"[b]", b"2"), commit(2)])
    image = await changelog().take_over(None)
    assert state(image) == {b"[b]": b"2"}
    assert Commit.decode(image[COMMIT_KEY]).position == 2


async def test_the_broker_stores_nothing_from_an_earlier_owner(changelog):
    earlier = await owner(changelog, [(b"[a]", b"1"), commit(1)])
    await owner(changelog)
    with pytest.raises(Fenced):
        await earlier.commit([(b"[a]", b"stale"), commit(2)])
    assert state(await changelog().take_over(None)) == {b"[a]": b"1"}


async def test_an_earlier_owner_is_shut_out_even_if_kafka_has_forgotten_its_claim(changelog):
    earlier = changelog()
    earlier._name += ".expired"
    await earlier.take_over(None)
    await earlier.commit([(b"[a]", b"1"), commit(1)])
    with pytest.raises(Fenced):
        await changelog().take_over(None)
    await owner(changelog)
    with pytest.raises(Fenced):
        await earlier.commit([(b"[a]", b"stale"), commit(2)])
    assert state(await changelog().take_over(None)) == {b"[a]": b"1"}


async def test_an_owner_notices_a_record_that_it_did_not_write(changelog, cluster, connection):
    log = await owner(changelog)
    await cluster.append({(Topics(connection.prefix).changelog, 0): build_batch([(b"#other", b"")])}, "test")
    with pytest.raises(Fenced):
        await log.commit([commit(1)])


class Crash(Exception):
    pass


async def test_a_commit_too_large_for_a_batch_is_all_or_nothing_wherever_its_writer_dies(changelog):
    keys = [b"[%d]" % number for number in range(9)]
    await owner(changelog, [*((key, b"0") for key in keys), commit(0)])
    stored, finished, outcomes = 0, False, set()
    for attempt in range(1, 20):
        log, allowed = await owner(changelog), iter(range(attempt))

        async def append(entries, real=log._append, allowed=allowed):
            if next(allowed, None) is None:
                raise Crash
            await real(entries)

        log._append = append
        try:
            await log.commit([*((key, bytes([attempt]) * 1_000_000) for key in keys), commit(attempt)])
            finished = True
        except Crash:
            pass
        image = await changelog().take_over(None)
        position = Commit.decode(image[COMMIT_KEY]).position
        assert position in (stored, attempt)
        assert set(state(image).values()) == {bytes([position]) * 1_000_000 if position else b"0"}
        outcomes.add((finished, position == attempt))
        stored = position
        if finished:
            break
    assert outcomes == {(False, False), (False, True), (True, True)}
    assert not any(key.startswith(b"#spill") for key in image)


async def test_a_snapshot_spares_reading_what_it_holds(changelog):
    entries = [*((b"[%d]" % number, b"1") for number in range(50)), commit(1)]
    log = await owner(changelog, entries)
    snapshot = Snapshot(dict(entries), log.end)
    await log.commit([(b"[0]", None), commit(2)])
    image = await (later := changelog()).take_over(snapshot)
    assert state(image) == dict(entries[1:-1])
    assert later.records_read == 4


@pytest.mark.parametrize(
    ("claimed", "end"),
    [(commit(1, lineage="other"), 3), (commit(7), 3), (commit(1), 99)],
    ids=["of another changelog", "ahead in the events", "ahead in the changelog"],
)
async def test_a_snapshot_that_the_changelog_does_not_bear_out_is_ignored(changelog, claimed, end):
    await owner(changelog, [(b"[a]", b"1"), commit(1)])
    image = await changelog().take_over(Snapshot(dict([(b"[ghost]", b"1"), claimed]), end))
    assert state(image) == {b"[a]": b"1"}


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-5], lambda b: b[:70] + b"X" + b[71:], lambda b: b"", lambda b: b"not a snapshot" * 9]
)
def test_a_damaged_snapshot_is_ignored(tmp_path, damage):
    save_snapshot(path := tmp_path / "0.snapshot", [(b"[a]", b"1"), commit(1)], 3, time.time())
    assert load_snapshot(path) == Snapshot(dict([(b"[a]", b"1"), commit(1)]), 3)
    path.write_bytes(damage(path.read_bytes()))
    assert load_snapshot(path) is None


def test_a_snapshot_that_could_have_missed_a_tombstone_is_ignored(tmp_path):
    save_snapshot(path := tmp_path / "0.snapshot", [commit(1)], 3, time.time() - MAX_AGE_SECONDS - 1)
    assert load_snapshot(path) is None
