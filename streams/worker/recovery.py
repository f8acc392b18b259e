"""Takes a partition over, and rebuilds its engine from the snapshot and the changelog."""

import asyncio
import time
import uuid
from typing import NamedTuple

from phigate.scoring.engine import Engine
from phigate.streams.worker.changelog import Changelog, Image
from phigate.streams.worker.commits import COMMIT_KEY, Commit, from_parts, outbox_key
from phigate.streams.worker.context import Context
from phigate.streams.worker.outbox import Outbox
from phigate.streams.worker.shared_settings import changed_partitions
from phigate.streams.worker.snapshots import load_snapshot, save_snapshot

# Reading fewer records than this takes less time than writing a snapshot saves.
_WORTH_A_SNAPSHOT = 100_000


class Recovered(NamedTuple):
    engine: Engine
    changelog: Changelog
    commit: Commit


async def recover(context: Context, number: int) -> Recovered:
    """Also publishes what the last owner committed and may not have published."""
    path = context.snapshot_path(number)
    changelog = Changelog(context.cluster, context.topics, number)
    image = await changelog.take_over(await asyncio.to_thread(load_snapshot, path))
    commit = _last_commit(image, context)
    engine = await asyncio.to_thread(_load_engine, image, context.operator_key)
    # If this is accepted, no one else wrote while the image was read, so it is whole.
    confirmed_at = time.time()
    await changelog.commit([(COMMIT_KEY, commit.encode())])
    for slot, parts in commit.outboxes:
        await Outbox.decode(from_parts(outbox_key(slot), parts, image)).publish(context.cluster, ("publish", number))
    if changelog.records_read > _WORTH_A_SNAPSHOT:
        image[COMMIT_KEY] = commit.encode()
        await asyncio.to_thread(save_snapshot, path, image.items(), changelog.end, confirmed_at)
    return Recovered(engine, changelog, commit._replace(outboxes=[]))


def _last_commit(image: Image, context: Context) -> Commit:
    if COMMIT_KEY not in image:
        return Commit(uuid.uuid4().hex, context.partitions, position=0, parked={}, outboxes=[])
    commit = Commit.decode(image[COMMIT_KEY])
    if commit.partitions != context.partitions:
        raise changed_partitions(context.topics.events, context.partitions, commit.partitions)
    return commit


def _load_engine(image: Image, operator_key: str | None) -> Engine:
    engine = Engine(operator_key=operator_key, partitioned=True)
    for key, value in image.items():
        if not key.startswith(b"#"):
            engine.load(key, value)
    engine.restored()
    return engine
