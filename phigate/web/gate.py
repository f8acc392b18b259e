"""The gate as the routes see it: events go to the log, and decisions come back from their topic.

Nothing here decides. A decision is read from the decisions topic, or from its worker after a commit, so an allow is
never shown before its effects are durable.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence
from http import HTTPStatus
from typing import Any

import orjson

from phigate.models.wire import digest
from phigate.streams.kafka import EventSender, Topics
from phigate.streams.worker import Worker
from phigate.streams.worker.internals.cluster import Cluster
from phigate.web.admission import Admitted
from phigate.web.feeds import Feeds, Interest
from phigate.web.queries import Queries
from phigate.web.refusal import Refusal

KAFKA_SECONDS = 10.0


class Gate:
    """It has connections of its own to Kafka, so that no request queues ahead of a commit."""

    def __init__(self, worker: Worker) -> None:
        connection = worker.settings.connection
        self.operator_key = worker.settings.operator_key
        self.topics = Topics(connection.prefix)
        kinds = ("events", "decisions", "coherence", "alerts", "rejects", "queries")
        self._cluster = Cluster(connection, map(self.topics.name, kinds))
        self.feeds = Feeds(self._cluster)
        self.queries = Queries(worker, self._cluster, self.feeds)
        self._sender = EventSender(connection)
        self._sending = False
        self._starting = asyncio.Lock()

    async def start(self) -> None:
        await self._cluster.start()
        self._answering = asyncio.create_task(self.queries.answer_forever())

    async def stop(self) -> None:
        self._answering.cancel()
        await asyncio.wait([self._answering])
        await self.feeds.stop()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._sender.stop(), 2)
        await self._cluster.stop()

    async def send(self, events: Sequence[Admitted]) -> None:
        """Returns once Kafka has them all. Each world's stay in order."""
        async with self._starting:
            if not self._sending:
                await self._sender.start()
                self._sending = True
        sent = [await self._sender.enqueue(event.world, encoded) for event, encoded in events]
        await asyncio.gather(*sent)

    async def decide(self, action: Admitted, seconds: float) -> bytes:
        """The decision on this very action: one with its id and other content has another digest."""
        world, action_id, expected = action.event.world, action.event.id, digest(action.event)
        late = f"no decision in {seconds:g} s, so do not act: send the same action again, or report it as failed"
        async with (
            within(seconds, HTTPStatus.GATEWAY_TIMEOUT, late),
            self.feeds.follow(self._decisions_of(world, action_id)) as decisions,
        ):
            await self.send([action])
            while True:
                body = (await decisions.next()).body
                if orjson.loads(body)["digest"] == expected:
                    return body

    async def decision(self, world: str, action: str) -> dict[str, Any] | None:
        found: dict[str, Any] | None = orjson.loads(await self.queries.read("decision", world, action=action))
        return found

    async def revision(self, world: str, action: str, after: int, seconds: float) -> dict[str, Any] | None:
        """The action's decision once its revision is above `after`, or as it stands when the time is up."""
        async with contextlib.AsyncExitStack() as following:
            async with kafka_in_time():
                decisions = await following.enter_async_context(self.feeds.follow(self._decisions_of(world, action)))
            until = asyncio.get_running_loop().time() + seconds
            while (latest := await self.decision(world, action)) is None or latest["revision"] <= after:
                try:
                    async with asyncio.timeout_at(until):
                        await decisions.next()
                except TimeoutError:
                    break
        return latest

    def _decisions_of(self, world: str, action: str) -> Interest:
        return Interest(self.feeds.place(self.topics.decisions, world), world.encode(), action)


@contextlib.asynccontextmanager
async def within(seconds: float, status: HTTPStatus, message: str) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise Refusal(status, message) from None


def kafka_in_time() -> contextlib.AbstractAsyncContextManager[None]:
    message = f"Kafka did not answer in {KAFKA_SECONDS:g} s; it is safe to send the same request again"
    return within(KAFKA_SECONDS, HTTPStatus.SERVICE_UNAVAILABLE, message)
