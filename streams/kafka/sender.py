"""Sends encoded events to the partition of their world."""

import asyncio
from functools import partial
from typing import Any, Self

from phigate.models.events import EVERY_WORLD
from phigate.streams.kafka.clients import Producer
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
        self._spoilt: Any = None
        self._renewing = asyncio.Lock()
        self._stopping: set[asyncio.Task[None]] = set()
        self.partitions = 0

    async def start(self) -> Self:
        producer = Producer(self._connection, enable_idempotence=True, max_batch_size=256 * 1024)
        try:
            with self._connection.explaining_errors():
                await producer.start()
                cluster = await producer.client.fetch_all_metadata()
            if not (partitions := len(cluster.partitions_for_topic(self._topic) or ())):
                raise KafkaUnavailable(f"there is no topic {self._topic} that we may use: `phigate worker` creates it")
        except BaseException:
            await producer.stop()
            raise
        self._producer, self.partitions = producer, partitions
        return self

    async def stop(self) -> None:
        """Sends what is queued, and disconnects."""
        if self._producer is not None:
            await asyncio.gather(self._producer.stop(), *self._stopping)

    async def send(self, world: str, event: bytes) -> None:
        """Returns when Kafka has the event. One for the world `*` goes to every partition."""
        with self._connection.explaining_errors():
            await (await self.enqueue(world, event))

    async def enqueue(self, world: str, event: bytes) -> asyncio.Future[Any]:
        """Queues the event behind those before it, and returns a future that is done when Kafka has it."""
        if self._spoilt is self._producer:
            await self._renew()
        if world != EVERY_WORLD:
            return await self._enqueue(world, event, partition_of(world, self.partitions), [])
        marked = [(BROADCAST_HEADER, b"")]
        return asyncio.gather(*[await self._enqueue(world, event, p, marked) for p in range(self.partitions)])

    async def _enqueue(
        self, world: str, event: bytes, partition: int, headers: list[tuple[str, bytes]]
    ) -> asyncio.Future[Any]:
        producer = self._producer
        sent: asyncio.Future[Any] = await producer.send(self._topic, event, world.encode(), partition, headers=headers)
        sent.add_done_callback(partial(self._note_failure, producer))
        return sent

    def _note_failure(self, producer: Any, sent: asyncio.Future[Any]) -> None:
        """A failed batch leaves a gap in its producer's sequence numbers, and Kafka refuses all that follow it."""
        if producer is self._producer and not sent.cancelled() and sent.exception():
            self._spoilt = producer

    async def _renew(self) -> None:
        async with self._renewing:
            if (old := self._producer) is self._spoilt:
                await self.start()
                # In the background, since it may still hold events for a partition that has no leader.
                self._stopping.add(stopping := asyncio.create_task(old.stop()))
                stopping.add_done_callback(self._stopping.discard)

    async def __aenter__(self) -> Self:
        return await self.start()

    async def __aexit__(self, *_: object) -> None:
        await self.stop()
