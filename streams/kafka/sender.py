"""Sends encoded events to the partition of their world."""

import asyncio
from typing import Any, Self

from aiokafka import AIOKafkaProducer

from phigate.models.events import EVERY_WORLD
from phigate.streams.kafka.connection import Connection, KafkaUnavailable
from phigate.streams.kafka.topics import Topics, partition_of

# Marks an event for every world as sent to every partition. A worker passes on one that lacks it.
BROADCAST_HEADER = "phigate-broadcast"


class EventSender:
    """An idempotent producer for the events topic, which a worker must have created. Use it with `async with`."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._topic = Topics(connection.prefix).events
        self._producer: Any = None
        self.partitions = 0

    async def start(self) -> Self:
        self._producer = AIOKafkaProducer(
            **self._connection.client_options(), enable_idempotence=True, max_batch_size=256 * 1024
        )
        try:
            with self._connection.explaining_errors():
                await self._producer.start()
                # Asking for all topics, because asking for one by name can auto-create it with the wrong settings.
                cluster = await self._producer.client.fetch_all_metadata()
            self.partitions = len(cluster.partitions_for_topic(self._topic) or ())
            if not self.partitions:
                raise KafkaUnavailable(f"there is no topic {self._topic} that we may use: `phigate worker` creates it")
        except BaseException:
            await self.stop()
            raise
        return self

    async def stop(self) -> None:
        """Sends what is queued, and disconnects."""
        if self._producer is not None:
            await self._producer.stop()

    async def send(self, world: str, event: bytes) -> None:
        """Returns when Kafka has the event. One for the world `*` goes to every partition."""
        with self._connection.explaining_errors():
            await (await self.enqueue(world, event))

    async def enqueue(self, world: str, event: bytes) -> asyncio.Future[Any]:
        """Queues the event behind those before it, and returns a future that is done when Kafka has it."""
        if world != EVERY_WORLD:
            return await self._enqueue(world, event, partition_of(world, self.partitions), [])
        marked = [(BROADCAST_HEADER, b"")]
        return asyncio.gather(*[await self._enqueue(world, event, p, marked) for p in range(self.partitions)])

    async def _enqueue(
        self, world: str, event: bytes, partition: int, headers: list[tuple[str, bytes]]
    ) -> asyncio.Future[Any]:
        sent: asyncio.Future[Any] = await self._producer.send(
            self._topic, event, world.encode(), partition, headers=headers
        )
        return sent

    async def __aenter__(self) -> Self:
        return await self.start()

    async def __aexit__(self, *_: object) -> None:
        await self.stop()
