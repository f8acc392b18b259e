"""Follows the ends of topics for whoever is listening. A partition that no one listens to is not read at all."""

import asyncio
import time
from collections import Counter, defaultdict, deque
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from http import HTTPStatus
from typing import NamedTuple

import orjson

from phigate.streams.kafka import partition_of
from phigate.streams.worker.internals.batches import Record
from phigate.streams.worker.internals.cluster import Cluster, OutOfRange, Place
from phigate.web.refusal import Refusal

# Long enough that an agent's next action finds the partition already followed.
LINGER_SECONDS = 30.0
BACKLOG_BYTES = 16 << 20
_FETCH_BYTES = 1 << 20


class Interest(NamedTuple):
    """The records of a partition: all, those with one key, or among those the decisions of one action."""

    place: Place
    key: bytes | None = None
    action: str | None = None


class Published(NamedTuple):
    topic: str
    key: bytes
    body: bytes


class Subscription:
    """It ends, and says so, sooner than skip a record."""

    def __init__(self) -> None:
        self._waiting: deque[Published] = deque()
        self._bytes = 0
        self._arrived = asyncio.Event()
        self._ended: str | None = None

    async def next(self) -> Published:
        while not self._waiting:
            if self._ended:
                raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, self._ended)
            self._arrived.clear()
            await self._arrived.wait()
        self._bytes -= len(self._waiting[0].body)
        return self._waiting.popleft()

    def deliver(self, published: Published) -> None:
        if self._bytes > BACKLOG_BYTES:
            self.end("the reader fell too far behind")
        if not self._ended:
            self._waiting.append(published)
            self._bytes += len(published.body)
            self._arrived.set()

    def end(self, reason: str) -> None:
        self._ended = self._ended or reason
        self._arrived.set()


class Feeds:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._tails: dict[Place, _Tail] = {}

    def place(self, topic: str, world: str) -> Place:
        return topic, partition_of(world, len(self.places(topic)))

    def places(self, topic: str) -> list[Place]:
        if not (count := self._cluster.partition_count(topic)):
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, f"Kafka does not list the topic {topic}")
        return [(topic, number) for number in range(count)]

    @asynccontextmanager
    async def follow(self, *interests: Interest) -> AsyncIterator[Subscription]:
        """Once it is entered, the subscription gets every record that is written from then on."""
        subscription = Subscription()
        tails = [self._tail(interest.place) for interest in interests]
        for tail, interest in zip(tails, interests, strict=True):
            tail.add(interest, subscription)
        try:
            for tail in tails:
                await tail.positioned.wait()
            yield subscription
        finally:
            for tail, interest in zip(tails, interests, strict=True):
                tail.remove(interest, subscription)

    async def latest(self, place: Place, key: bytes, among: int) -> list[bytes]:
        """The records with this key among the partition's last, oldest first."""
        end = await self._cluster.end_offset(place, "lookups")
        offset = max(end - among, await self._cluster.first_offset(place, "lookups"))
        found = []
        while offset < end:
            try:
                records, after, _ = await self._cluster.fetch(place, offset, _FETCH_BYTES, "lookups")
            except OutOfRange:
                break
            found += [record.value for record in records if record.key == key and record.value]
            offset = max(after, offset + 1)
        return found

    async def stop(self) -> None:
        for tail in self._tails.values():
            tail.task.cancel()
        await asyncio.gather(*(tail.task for tail in self._tails.values()), return_exceptions=True)

    def _tail(self, place: Place) -> "_Tail":
        if place not in self._tails or self._tails[place].task.done():
            self._tails[place] = _Tail(self._cluster, place)
        return self._tails[place]


class _Tail:
    def __init__(self, cluster: Cluster, place: Place) -> None:
        self._cluster = cluster
        self._place = place
        self._listeners: dict[tuple[bytes | None, str | None], set[Subscription]] = defaultdict(set)
        self._awaited_actions: Counter[bytes | None] = Counter()
        self._last_used = time.monotonic()
        self.positioned = asyncio.Event()
        self.task = asyncio.create_task(self._run())

    def add(self, interest: Interest, subscription: Subscription) -> None:
        self._listeners[interest.key, interest.action].add(subscription)
        if interest.action is not None:
            self._awaited_actions[interest.key] += 1

    def remove(self, interest: Interest, subscription: Subscription) -> None:
        self._last_used = time.monotonic()
        self._listeners[wanted := (interest.key, interest.action)].discard(subscription)
        if not self._listeners[wanted]:
            del self._listeners[wanted]
        if interest.action is not None:
            self._awaited_actions[interest.key] -= 1
            if not self._awaited_actions[interest.key]:
                del self._awaited_actions[interest.key]

    async def _run(self) -> None:
        channel, reason = ("tail", self._place), "this worker is stopping"
        try:
            offset = await self._cluster.end_offset(self._place, channel)
            self.positioned.set()
            while self._listeners or time.monotonic() - self._last_used < LINGER_SECONDS:
                records, offset, _ = await self._cluster.fetch(self._place, offset, _FETCH_BYTES, channel, wait=True)
                self._dispatch(records)
        except Exception as error:
            reason = f"cannot read {self._place[0]}: {error!r}"
        finally:
            for subscription in set().union(*self._listeners.values()):
                subscription.end(reason)
            self.positioned.set()
            self._cluster.hang_up(channel)

    def _dispatch(self, records: Iterable[Record]) -> None:
        for record in records:
            if not (body := record.value):
                continue
            key = record.key or b""
            wanted: list[tuple[bytes | None, str | None]] = [(None, None), (key, None)]
            if key in self._awaited_actions:
                wanted.append((key, orjson.loads(body)["action"]))
            for interest in wanted:
                for subscription in self._listeners.get(interest, ()):
                    subscription.deliver(Published(self._place[0], key, body))
