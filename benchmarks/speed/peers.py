"""What the worker is measured beside: `python -m benchmarks.speed.peers NAME BROKER PREFIX FOLDER PARTITIONS`.

All read PREFIX.events, answer on PREFIX.decisions, run on uvloop as the worker does, and print `ready`.
"""

import asyncio
import sys

import orjson
import uvloop


async def plain_faust(broker, prefix, folder):
    """An agent as Faust's guide writes one: it parses each event, writes one table key and sends one reply."""
    import faust

    app = faust.App(f"{prefix}.plain", broker=f"kafka://{broker}", datadir=folder, web_enabled=False, store="memory://")
    events, decisions = (app.topic(f"{prefix}.{kind}", value_serializer="raw") for kind in ("events", "decisions"))
    table = app.Table("state", partitions=int(sys.argv[5]))

    @app.agent(events)
    async def reply(stream):
        async for raw in stream:
            event = orjson.loads(raw)
            table[f"{event['world']}/{event.get('entity')}"] = event.get("attributes", {})
            await decisions.send(key=event["world"].encode(), value=orjson.dumps({"action": event["id"]}))

    @app.task
    async def announce():
        print("ready", flush=True)

    app.finalize()
    await app.start()
    await asyncio.Event().wait()


async def echo(broker, prefix, folder, work=None):
    """The least that Kafka allows: each action is sent straight back, with acks=all."""
    from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

    consumer = AIOKafkaConsumer(f"{prefix}.events", bootstrap_servers=broker, auto_offset_reset="earliest")
    async with consumer, AIOKafkaProducer(bootstrap_servers=broker, acks="all") as producer:
        print("ready", flush=True)
        async for record in consumer:
            if record.value.startswith(b'{"type":"action"'):
                if work:
                    work(record.value)
                await producer.send(f"{prefix}.decisions", record.value, record.key, record.partition)


async def echo_and_embed(broker, prefix, folder):
    """The echo, which first embeds each call. It has no goals to embed."""
    from benchmarks.speed.calls import text_of
    from phigate.text.embedder import Embedder

    embedder = Embedder(provider="cpu", threads=1, cache_size=0)
    await echo(broker, prefix, folder, lambda raw: embedder.embed([text_of(orjson.loads(raw))]))


if __name__ == "__main__":
    uvloop.run({"faust": plain_faust, "echo": echo, "echo-and-embed": echo_and_embed}[sys.argv[1]](*sys.argv[2:5]))
