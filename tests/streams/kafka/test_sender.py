import asyncio
import json

import pytest

from phigate.streams.kafka import EventSender, KafkaUnavailable, ensure_topics


async def test_it_sends_again_after_a_partition_had_no_leader_for_long(topics, monkeypatch):
    async def send(number):
        await sender.send("w", json.dumps({"id": number}).encode())

    await ensure_topics(topics.connection, 1)
    async with EventSender(topics.connection) as sender:
        await send(1)
        with monkeypatch.context() as outage:
            outage.setattr(sender._producer.client.cluster, "leader_for_partition", lambda _: -1)
            outage.setattr(sender._producer._message_accumulator, "_batch_ttl", 0)
            with pytest.raises(KafkaUnavailable, match="Leader"):
                await send(2)
        await send(3)
    assert await asyncio.to_thread(topics.read, "events") == [{"id": 1}, {"id": 3}]
