"""Follows the ends of topics for whoever is listening. A partition that no one listens to is not read at all."""

import asyncio
import time
from collections.abc import AsyncIterator, Collection
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from http import HTTPStatus

from phigate.models.events import EVERY_WORLD
from phigate.streams.kafka import Topics, partition_of
from phigate.streams.worker.internals.cluster import Cluster, Place
from phigate.web.refusal import Refusal
from phigate.web.subscriptions import Subscription, Switchboard

# Long enough that an agent's next action finds the partition already followed.
LINGER_SECONDS = 30.0
_FETCH_BYTES = 1 << 20


class Feeds:
    """A `kind` is a topic's name without the prefix."""

    def __init__(self, cluster: Cluster, topics: Topics) -> None:
        self._cluster = cluster
        self._topics = topics
        self._switchboard = Switchboard()
        self._tails: dict[Place, _Tail] = {}

    def follow(
        self, kinds: Collection[str], worlds: Collection[str], action: str | None = None
    ) -> AbstractAsyncContextManager[Subscription]:
        """Once it is entered, the subscription gets every record that is written from then on."""
        tails = [
            self._tail((self._topics.name(kind), number), kind)
            for kind in kinds
            for number in self._partitions(kind, worlds)
        ]
        return self._listen(tails, kinds, worlds, action)

    def follow_partition(self, place: Place, key: str) -> AbstractAsyncContextManager[Subscription]:
        """The same for one partition of a topic whose keys are not worlds. The key `*` means all."""
        return self._listen([self._tail(place, str(place))], [str(place)], [key], None)

    @asynccontextmanager
    async def _listen(
        self, tails: list["_Tail"], labels: Collection[str], keys: Collection[str], action: str | None
    ) -> AsyncIterator[Subscription]:
        async with self._switchboard.follow(labels, keys, action) as subscription:
            for tail in tails:
                tail.listeners.add(subscription)
            try:
                for tail in tails:
                    await tail.positioned.wait()
                yield subscription
            finally:
                for tail in tails:
                    tail.listeners.discard(subscription)
                    tail.last_used = time.monotonic()

    async def stop(self) -> None:
        for tail in self._tails.values():
            tail.task.cancel()
        await asyncio.gather(*(tail.task for tail in self._tails.values()), return_exceptions=True)

    def _partitions(self, kind: str, worlds: Collection[str]) -> Collection[int]:
        if not (count := self._cluster.partition_count(topic := self._topics.name(kind))):
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, f"Kafka does not list the topic {topic}")
        return range(count) if EVERY_WORLD in worlds else {partition_of(world, count) for world in worlds}

    def _tail(self, place: Place, label: str) -> "_Tail":
        if place not in self._tails or self._tails[place].task.done():
            self._tails[place] = _Tail(self._cluster, place, label, self._switchboard)
        return self._tails[place]


class _Tail:
    """Reads one partition into the switchboard, with `label` as the records' topic."""

    def __init__(self, cluster: Cluster, place: Place, label: str, switchboard: Switchboard) -> None:
        self.listeners: set[Subscription] = set()
        self.last_used = time.monotonic()
        self.positioned = asyncio.Event()
        self.task = asyncio.create_task(self._run(cluster, place, label, switchboard))

    async def _run(self, cluster: Cluster, place: Place, label: str, switchboard: Switchboard) -> None:
        lane, reason = ("tail", place), "this worker is stopping"
        try:
            offset = await cluster.end_offset(place, lane)
            self.positioned.set()
            while self.listeners or time.monotonic() - self.last_used < LINGER_SECONDS:
                records, offset, _ = await cluster.fetch(place, offset, _FETCH_BYTES, lane, wait=True)
                switchboard.publish(
                    (label, (record.key or b"").decode(errors="replace"), record.value)
                    for record in records
                    if record.value
                )
        except Exception as error:
            reason = f"cannot read {place[0]}: {error!r}"
        finally:
            for subscription in self.listeners:
                subscription.end(reason)
            self.positioned.set()
            cluster.hang_up(lane)
