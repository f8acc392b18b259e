"""The commit protocol against a real broker, with each race played in a fixed order."""

import time
import uuid
from types import SimpleNamespace
from typing import NamedTuple

import pytest

from phigate.scoring.state.encoding import EVERYTHING
from phigate.streams.kafka import Topics, ensure_topics
from phigate.streams.worker import replica as replicas
from phigate.streams.worker.changelog import Changelog
from phigate.streams.worker.checkpoints import CHECKPOINT_KEY, Checkpoint
from phigate.streams.worker.internals.batches import build_batch
from phigate.streams.worker.internals.cluster import Cluster, Fenced
from phigate.streams.worker.internals.faust_app import FaustApp
from phigate.streams.worker.replica import Replica


class Owner(NamedTuple):
    log: Changelog
    replica: Replica

    @property
    def state(self):
        return dict(self.replica.store.range(*EVERYTHING))


@pytest.fixture
async def cluster(connection):
    cluster = Cluster(connection, await ensure_topics(connection, 1))
    await cluster.start()
    yield cluster
    await cluster.stop()


@pytest.fixture
async def open_replica(cluster, connection, tmp_path):
    """Replicas in the same folder share their files."""
    tables, opened, member = {}, [], SimpleNamespace(partitions=1, holding=None, assign=None)

    async def open_replica(folder):
        if folder not in tables:
            tables[folder] = FaustApp(connection, member, data=tmp_path / folder, session_timeout=10, standbys=0).tables
        opened.append(replica := Replica(cluster, Topics(connection.prefix), tables[folder], 0))
        await replica.open()
        return replica

    yield open_replica
    for replica in opened:
        replica.close()


@pytest.fixture
def new_owner(cluster, connection, open_replica):
    async def take_over(*commits, folder=None, claim=""):
        replica = await open_replica(folder or uuid.uuid4().hex)
        log = Changelog(cluster, Topics(connection.prefix), 0, replica)
        log._name += claim
        await log.take_over()
        for entries in commits:
            await log.commit(entries)
        return Owner(log, replica)

    return take_over


def commit(position, lineage="first"):
    return CHECKPOINT_KEY, Checkpoint(lineage, 1, position, {}, []).encode()


async def test_the_next_owner_finds_what_was_committed_and_not_what_was_deleted(new_owner):
    await new_owner([(b"[a]", b"1"), (b"[b]", b"1"), commit(1)], [(b"[a]", None), (b"[b]", b"2"), commit(2)])
    later = await new_owner()
    assert later.state == {b"[b]": b"2"}
    assert later.replica.checkpoint().position == 2


async def test_neither_the_broker_nor_its_own_tables_store_anything_from_an_earlier_owner(new_owner):
    earlier = await new_owner([(b"[a]", b"1"), commit(1)])
    await new_owner()
    with pytest.raises(Fenced):
        await earlier.log.commit([(b"[a]", b"stale"), commit(2)])
    assert (await new_owner()).state == earlier.state == {b"[a]": b"1"}


async def test_an_earlier_owner_is_shut_out_even_if_kafka_has_forgotten_its_claim(new_owner):
    earlier = await new_owner([(b"[a]", b"1"), commit(1)], claim=".expired")
    with pytest.raises(Fenced):
        await new_owner()
    await new_owner()
    with pytest.raises(Fenced):
        await earlier.log.commit([(b"[a]", b"stale"), commit(2)])
    assert (await new_owner()).state == {b"[a]": b"1"}


async def test_an_owner_notices_a_record_that_it_did_not_write(new_owner, cluster, connection):
    owner = await new_owner()
    await cluster.append({(Topics(connection.prefix).changelog, 0): build_batch([(b"#other", b"")])}, "test")
    with pytest.raises(Fenced):
        await owner.log.commit([commit(1)])


class Crash(Exception):
    pass


async def test_a_commit_too_large_for_a_batch_is_all_or_nothing_wherever_its_writer_dies(new_owner):
    keys = [b"[%d]" % number for number in range(9)]
    owner = await new_owner([*((key, b"0") for key in keys), commit(0)], folder="even")
    stored, finished, outcomes = 0, False, set()
    for attempt in range(1, 20):
        allowed = iter(range(attempt))

        async def append(*batch, real=owner.log._append, allowed=allowed):
            if next(allowed, None) is None:
                raise Crash
            await real(*batch)

        owner.log._append = append
        try:
            await owner.log.commit([*((key, bytes([attempt]) * 1_000_000) for key in keys), commit(attempt)])
            finished = True
        except Crash:
            pass
        owner.replica.close()
        owner = await new_owner(folder="odd" if attempt % 2 else "even")
        position = owner.replica.checkpoint().position
        assert position in (stored, attempt)
        assert set(owner.state.values()) == {bytes([position]) * 1_000_000 if position else b"0"}
        outcomes.add((finished, position == attempt))
        stored = position
        if finished:
            break
    assert outcomes == {(False, False), (False, True), (True, True)}
    assert not list(owner.replica.store.range(b"#spill", b"#spilm"))


async def test_tables_that_are_kept_spare_reading_what_they_hold(new_owner):
    first = await new_owner([*((b"[%d]" % number, b"1") for number in range(50)), commit(1)], folder="kept")
    first.replica.close()
    await new_owner([(b"[0]", None), commit(2)])
    later = await new_owner(folder="kept")
    assert later.state == {b"[%d]" % number: b"1" for number in range(1, 50)}
    assert later.replica.records_read == 5


@pytest.mark.parametrize(
    ("claimed", "end"),
    [(commit(1, lineage="other"), 3), (commit(7), 3), (commit(1), 99)],
    ids=["of another changelog", "ahead in the events", "ahead in the changelog"],
)
async def test_tables_that_the_changelog_does_not_bear_out_are_rebuilt(new_owner, open_replica, claimed, end):
    await new_owner([(b"[a]", b"1"), commit(1)])
    (replica := await open_replica("stale")).apply([(b"[ghost]", b"1"), claimed], end, time.time())
    replica.close()
    owner = await new_owner(folder="stale")
    assert (owner.state, owner.replica.losses) == ({b"[a]": b"1"}, 1)


@pytest.mark.parametrize(("max_age", "kept"), [(3600, True), (0, False)])
async def test_old_tables_are_rebuilt_if_compaction_could_have_dropped_a_tombstone_that_they_lack(
    new_owner, cluster, monkeypatch, max_age, kept
):
    (await new_owner([(b"[a]", b"1"), (b"[b]", b"1"), commit(1)], folder="old")).replica.close()
    await new_owner([(b"[a]", None), commit(2)])
    fetch = cluster.fetch

    async def compacted(*args, **options):
        fetched = await fetch(*args, **options)
        return fetched._replace(records=[record for record in fetched.records if record.key != b"[a]"])

    monkeypatch.setattr(cluster, "fetch", compacted)
    monkeypatch.setattr(replicas, "MAX_AGE_SECONDS", max_age)
    assert (b"[a]" in (await new_owner(folder="old")).state) == kept
