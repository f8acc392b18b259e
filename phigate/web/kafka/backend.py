"""A worker as the web layer's backend. Events go to their topic, and messages come back from theirs."""

import asyncio
import contextlib
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Self

from phigate.models.messages import Topic
from phigate.streams.kafka import EventSender, Topics
from phigate.streams.worker import Worker
from phigate.streams.worker.internals.cluster import Cluster
from phigate.web.admission import Admitted
from phigate.web.kafka.feeds import Feeds
from phigate.web.kafka.log import KafkaLog
from phigate.web.kafka.queries import Queries
from phigate.web.subscriptions import Subscription


class WorkerBackend:
    """It has connections of its own to Kafka, so that no request queues ahead of a commit. Use it with `async with`."""

    def __init__(self, worker: Worker) -> None:
        connection = worker.settings.connection
        topics = Topics(connection.prefix)
        self.operator_key = worker.settings.operator_key
        self.folder = worker.settings.data / connection.prefix
        self.log = KafkaLog(connection)
        self.partitions = worker.partitions
        self.counters = worker.counters
        self.lag, self.engines, self.subscribe = worker.lag, worker.engines, worker.subscribe
        self._worker = worker
        kinds = ("events", "decisions", "coherence", "alerts", "rejects", "queries")
        self._cluster = Cluster(connection, map(topics.name, kinds))
        self._feeds = Feeds(self._cluster, topics)
        self._queries = Queries(worker, self._cluster, self._feeds)
        self._sender = EventSender(connection)
        self._sending = False
        self._starting = asyncio.Lock()

    async def __aenter__(self) -> Self:
        await self._cluster.start()
        self._answering = asyncio.create_task(self._queries.answer_forever())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._answering.cancel()
        await asyncio.wait([self._answering])
        await self._feeds.stop()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._sender.stop(), 2)
        await self._cluster.stop()

    @property
    def not_ready_because(self) -> str | None:
        return self._worker.not_ready_because

    def measures(self) -> Mapping[str, float]:
        return self._worker.measures()

    async def send(self, events: Sequence[Admitted]) -> None:
        async with self._starting:
            if not self._sending:
                await self._sender.start()
                self._sending = True
        sent = [await self._sender.enqueue(event.world, encoded) for event, encoded in events]
        await asyncio.gather(*sent)

    def follow(
        self, topics: Collection[Topic], worlds: Collection[str], action: str | None = None
    ) -> AbstractAsyncContextManager[Subscription]:
        return self._feeds.follow(topics, worlds, action)

    async def ask(self, partition: int, reading: str, arguments: Mapping[str, Any]) -> bytes:
        return await self._queries.ask({"partition": partition, "reading": reading, "arguments": arguments})
