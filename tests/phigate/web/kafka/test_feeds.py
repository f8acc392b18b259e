import asyncio

from phigate.streams.kafka import Topics, ensure_topics
from phigate.streams.worker.internals.batches import build_batch
from phigate.streams.worker.internals.cluster import Cluster
from phigate.web.kafka import feeds


async def test_a_partition_is_read_only_while_someone_listens(connection, monkeypatch):
    monkeypatch.setattr(feeds, "LINGER_SECONDS", 0)
    await ensure_topics(connection, 1)
    place = (Topics(connection.prefix).alerts, 0)
    cluster = Cluster(connection, [place[0]])
    await cluster.start()
    source = feeds.Feeds(cluster, Topics(connection.prefix))

    async def write(value):
        await cluster.append({place: build_batch([(b"other", b"other"), (b"w", value)])}, "test")

    try:
        for value in (b"first", b"second"):
            async with source.follow(["alerts"], ["w"]) as subscription:
                await write(value)
                assert (await subscription.next()).body == value
            await write(b"unheard")
            await asyncio.wait_for(source._tails[place].task, 30)
    finally:
        await source.stop()
        await cluster.stop()
