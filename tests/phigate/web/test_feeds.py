import asyncio

import pytest

from phigate.streams.kafka import Topics, ensure_topics
from phigate.streams.worker.internals.batches import build_batch
from phigate.streams.worker.internals.cluster import Cluster
from phigate.web import feeds
from phigate.web.refusal import Refusal


async def test_a_reader_that_falls_behind_is_cut_off_and_skips_nothing():
    subscription, body = feeds.Subscription(), bytes(feeds.BACKLOG_BYTES // 2 + 1)
    for key in (b"1", b"2", b"3"):
        subscription.deliver(feeds.Published("topic", key, body))
    assert (await subscription.next()).key == b"1"
    subscription.deliver(feeds.Published("topic", b"4", b""))
    assert (await subscription.next()).key == b"2"
    with pytest.raises(Refusal, match="behind"):
        await subscription.next()


async def test_a_partition_is_read_only_while_someone_listens(connection, monkeypatch):
    monkeypatch.setattr(feeds, "LINGER_SECONDS", 0)
    await ensure_topics(connection, 1)
    place = (Topics(connection.prefix).alerts, 0)
    cluster = Cluster(connection, [place[0]])
    await cluster.start()
    source = feeds.Feeds(cluster)

    async def write(value):
        await cluster.append({place: build_batch([(b"other", b"other"), (b"w", value)])}, "test")

    try:
        for value in (b"first", b"second"):
            async with source.follow(feeds.Interest(place, b"w")) as subscription:
                await write(value)
                assert (await subscription.next()).body == value
            await write(b"unheard")
            await asyncio.wait_for(source._tails[place].task, 30)
    finally:
        await source.stop()
        await cluster.stop()
