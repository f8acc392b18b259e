"""A worker's tables, and what it does when they, the changelog or the events are not what it left."""

import asyncio
import contextlib
import json
import shutil

import pytest
from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from phigate.models.errors import StateError
from phigate.models.policy.file import parse_policy
from phigate.streams.disk import TABLES
from phigate.streams.worker import Worker, WorkerSettings, service
from phigate.streams.worker.internals.batches import build_batch
from phigate.streams.worker.internals.cluster import Cluster
from phigate.text.pool import TextPool
from tests import format_1
from tests.kafka_fixtures import PATIENCE, wait_until
from tests.streams.worker.events import LEFT, RIGHT, at_most, deploy, statuses

POLICY = at_most(1)


@pytest.fixture
def running(connection, tmp_path):
    """`async with running() as worker`, in this process. Workers with one `folder` share it."""

    @contextlib.asynccontextmanager
    async def run(folder="worker", policy=POLICY, partitions=1):
        settings = WorkerSettings(connection, tmp_path / folder, policy and parse_policy(policy), partitions=partitions)
        async with Worker(settings, TextPool()) as worker:
            yield worker

    return run


@pytest.fixture
def decide(topics):
    """The statuses of some actions. If the worker stops first, its error."""

    async def decide(worker, *actions):
        await asyncio.to_thread(topics.send, *actions)

        async def decided():
            while not all(worker.engine(it["world"]) and decision(worker, it) for it in actions):  # noqa: ASYNC110
                await asyncio.sleep(0.01)

        waits = [asyncio.create_task(wait) for wait in (worker.wait(), decided())]
        done, _ = await asyncio.wait(waits, timeout=PATIENCE, return_when=asyncio.FIRST_COMPLETED)
        for wait in waits:
            wait.cancel()
        done.pop().result()
        return await asyncio.to_thread(statuses, topics, *(action["id"] for action in actions))

    def decision(worker, action):
        return worker.engine(action["world"]).decision(action["world"], action["id"])

    return decide


async def until(condition, what):
    await asyncio.to_thread(wait_until, condition, what)


async def delete_topics(topics, *kinds):
    names = {topics.names.name(kind) for kind in kinds}
    await asyncio.to_thread(topics.administer, lambda admin: admin.delete_topics(list(names)))
    await until(lambda: not names & set(topics.administer(lambda admin: admin.list_topics())), "the topics to go")


@contextlib.asynccontextmanager
async def writing(topics):
    await asyncio.to_thread(topics.create, 1)
    cluster = Cluster(topics.connection, map(topics.names.name, ("events", "changelog", "settings")))
    await cluster.start()
    yield cluster
    await cluster.stop()


async def test_fausts_own_table_api_reads_what_a_commit_stored_and_cannot_write(running, decide):
    """It fails if a new Faust opens, reads or writes its stores in a way that internals/tables.py does not expect."""
    async with running() as worker:
        await decide(worker, deploy("first"))
        app, key = worker._context.app._app, json.dumps([LEFT, "id", "first"], separators=(",", ":")).encode()
        assert app.tables.keys() == TABLES.keys()
        assert json.loads(app.tables["ids"][key])[3]["status"] == "allowed"
        assert key in app.tables["ids"] and key not in app.tables["worlds"]
        assert len(app.tables["sessions"]) == 1
        for change in (lambda table: table.update({key: b"forged"}), lambda table: table.pop(key)):
            with pytest.raises(TypeError, match="only a commit"):
                change(app.tables["ids"])
        assert worker.measures()["table_bytes"] >= 0
    assert sorted(path.name for path in worker.settings.data.glob("*/*/*/*")) == ["0"]


async def test_damaged_tables_are_rebuilt_whether_that_shows_at_the_start_or_in_a_decision(
    running, decide, topics, tmp_path
):
    async with running() as worker:
        await decide(worker, *(deploy(f"a{number}", service=f"s{number}") for number in range(200)))
    shutil.copytree(tmp_path / "worker", tmp_path / "other")
    ids = max((tmp_path / "worker").rglob("*.sst"), key=lambda file: file.read_bytes().count(b"digest"))
    ids.write_bytes(bytes(64) + ids.read_bytes()[64:])
    next((tmp_path / "other").rglob("MANIFEST-*")).write_bytes(b"garbage")
    for folder in ("worker", "other"):
        async with running(folder) as worker:
            await asyncio.to_thread(topics.send, deploy("a0", service="s0"), deploy(folder, service="s7"))
            assert await asyncio.to_thread(statuses, topics, folder, "a0") == ["blocked", "allowed"]
            assert worker.counters["damaged_tables"] == 1


async def test_a_folder_that_cannot_be_written_is_named(running, tmp_path):
    (tmp_path / "file").write_text("")
    with pytest.raises(StateError, match=r"cannot write to .*file.*--data"):
        async with running("file/data"):
            pass


async def test_a_changelog_that_has_lost_its_oldest_records_stops_every_worker(running, decide, topics):
    async with running() as worker:
        await decide(worker, deploy("first"))

    async def set_cleanup(admin, policy):
        configs = {"cleanup.policy": policy, "max.message.bytes": "8000000"}
        topic = ConfigResource(ConfigResourceType.TOPIC, topics.names.changelog, configs)
        await admin.alter_configs([topic])
        while ("cleanup.policy", policy) not in await settings_of(admin, topic):  # noqa: ASYNC110
            await asyncio.sleep(0.05)

    async def settings_of(admin, topic):
        return [entry[:2] for entry in (await admin.describe_configs([topic]))[0].resources[0][4]]

    async def truncate(admin):
        await set_cleanup(admin, "compact,delete")
        await admin.delete_records({TopicPartition(topics.names.changelog, 0): RecordsToDelete(4)})
        await set_cleanup(admin, "compact")

    await asyncio.to_thread(topics.administer, truncate)
    for folder in ("worker", "empty"):
        with pytest.raises(StateError, match=r"has lost its records before offset 4.*another --prefix"):
            async with running(folder) as worker:
                await decide(worker, deploy("second"))


@pytest.mark.parametrize("deleted", [["changelog"], ["changelog", "settings"], ["events"], ["events", "settings"]])
async def test_a_topic_that_was_created_again_stops_the_worker(running, decide, topics, deleted):
    async with running() as worker:
        await decide(worker, deploy("first"))
    await delete_topics(topics, *deleted)
    await asyncio.to_thread(topics.create, 1)
    with pytest.raises(StateError, match=rf"{deleted[0]} (was deleted and created again|is empty).*another --prefix"):
        await asyncio.to_thread(topics.send, *(deploy(f"refill-{number}") for number in range(5)))
        async with running("empty") as worker:
            await decide(worker, deploy("second"))
    assert [decision["action"] for decision in await asyncio.to_thread(topics.read, "decisions")] == ["first"]


async def test_the_remedy_of_deleting_three_topics_begins_again_whatever_the_folder_holds(running, decide, topics):
    async with running() as worker:
        await decide(worker, deploy("first"))
    await delete_topics(topics, "events", "changelog", "settings")
    async with running() as worker:
        assert await decide(worker, deploy("second"), deploy("third")) == ["allowed", "blocked"]


@pytest.mark.parametrize("with_snapshot", [False, True])
async def test_what_the_first_release_stored_opens_whole(running, decide, topics, tmp_path, with_snapshot):
    async with writing(topics) as cluster:
        for kind in ("events", "changelog", "settings"):
            await cluster.append({(topics.names.name(kind), 0): build_batch(format_1.records(kind))}, "test")
    snapshot = tmp_path / "worker" / topics.connection.prefix / "0.snapshot"
    if with_snapshot:
        snapshot.parent.mkdir(parents=True)
        shutil.copy(format_1.SNAPSHOT, snapshot)
    async with running(policy=None) as worker:
        actions = [deploy(f"after-{service}", "w", service) for service in ("standing", "last", "leased", "failed")]
        assert await decide(worker, *actions) == ["blocked", "blocked", "blocked", "allowed"]
        await asyncio.to_thread(
            topics.send, {"type": "outcome", "world": "w", "id": "o", "action": "last", "ok": False}
        )
        assert await decide(worker, deploy("once-more", "w", "last")) == ["allowed"]
    assert not snapshot.exists()
    async with running("empty", policy=None) as worker:
        assert await decide(worker, deploy("rebuilt", "w", "succeeded")) == ["blocked"]


async def test_state_without_its_checkpoint_stops_the_worker(running, decide, topics):
    async with writing(topics) as cluster:
        await cluster.append({(topics.names.changelog, 0): build_batch([(b'["w","world"]', b"[2]")])}, "test")
    with pytest.raises(StateError, match="has state and no checkpoint"):
        async with running() as worker:
            await decide(worker, deploy("first"))


async def test_a_standby_takes_over_with_the_large_worlds_in_memory_and_reads_only_the_tail(running, decide, topics):
    claim = {"type": "claim", "world": LEFT, "source": "monitor", "attributes": {f"a{n}": n for n in range(100)}}
    async with contextlib.AsyncExitStack() as first:
        active = await first.enter_async_context(running())
        await decide(active, deploy("first"))
        async with running() as standby:
            await until(lambda: standby.measures()["standbys"], "the standby to follow")
            await asyncio.to_thread(topics.send, *(claim | {"id": f"c{n}", "entity": f"item:{n}"} for n in range(3)))
            await decide(active, deploy("second", service="web"))
            replica = standby._partitions[0].replica
            await until(lambda: replica.engine and LEFT in replica.engine.worlds.resident, "the world to be loaded")
            world = replica.engine.worlds.resident[LEFT]
            await decide(active, deploy("third", service="db"))
            await until(lambda: "deployment:third" in world.entities, "the world to follow")
            await first.aclose()
            assert await decide(standby, deploy("fourth", service="db"), deploy("fifth")) == ["blocked"] * 2
            assert standby.engine(LEFT).worlds[LEFT] is world
            assert replica.records_read < 10


async def test_a_new_worker_is_given_a_heavy_partition_once_it_has_read_its_changelog(
    running, decide, monkeypatch, caplog
):
    monkeypatch.setattr(service, "HEAVY_RECORDS", 1)
    caplog.set_level("INFO", "phigate")
    async with running(partitions=2) as old:
        await decide(old, deploy("left"), deploy("right", RIGHT))
        async with running(partitions=2) as new:
            await until(new.engines, "the new worker to take a partition")
            assert await decide(new, deploy("second", LEFT if 0 in new.engines() else RIGHT)) == ["blocked"]
    assigned = [len(line.partitions) for line in caplog.records if line.message == "assigned"]
    assert (assigned[0], sorted(assigned[1:3]), assigned[3:5]) == (2, [0, 2], [1, 1])


async def test_a_restarted_worker_tells_its_group_which_tables_it_has_on_disk(running, decide):
    async with running() as worker:
        await decide(worker, deploy("first"))
    async with running() as worker:
        assert worker._context.app._assignor._metadata.external_topic_distribution[""]["on_disk"] == [0]
