"""Hands published messages to the requests that wait for them."""

import asyncio
import itertools
from collections import Counter, defaultdict, deque
from collections.abc import AsyncIterator, Collection, Iterable
from contextlib import asynccontextmanager
from http import HTTPStatus
from typing import NamedTuple

import orjson

from phigate.models.events import EVERY_WORLD
from phigate.web.refusal import Refusal

BACKLOG_BYTES = 16 << 20


class Published(NamedTuple):
    """`key` is the world of a message."""

    topic: str
    key: str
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


class Switchboard:
    """Who listens to what. A message is parsed only if someone waits for one action of its world."""

    def __init__(self) -> None:
        self._listeners: dict[tuple[str, str, str | None], set[Subscription]] = defaultdict(set)
        self._awaiting_actions: Counter[tuple[str, str]] = Counter()

    @asynccontextmanager
    async def follow(
        self, topics: Collection[str], keys: Collection[str], action: str | None = None
    ) -> AsyncIterator[Subscription]:
        """The key `*` means all."""
        subscription = Subscription()
        wanted = set(itertools.product(topics, [EVERY_WORLD] if EVERY_WORLD in keys else keys))
        awaiting = Counter(wanted if action is not None else ())
        for topic, key in wanted:
            self._listeners[topic, key, action].add(subscription)
        self._awaiting_actions.update(awaiting)
        try:
            yield subscription
        finally:
            for topic, key in wanted:
                self._listeners[topic, key, action].discard(subscription)
                if not self._listeners[topic, key, action]:
                    del self._listeners[topic, key, action]
            for pair in awaiting:
                self._awaiting_actions[pair] -= 1
                if not self._awaiting_actions[pair]:
                    del self._awaiting_actions[pair]

    def publish(self, messages: Iterable[tuple[str, str, bytes]]) -> None:
        """Takes a commit's outputs as they are."""
        if not self._listeners:
            return
        for topic, key, body in messages:
            wanted: set[tuple[str, str, str | None]] = {(topic, EVERY_WORLD, None), (topic, key, None)}
            if (topic, key) in self._awaiting_actions:
                wanted.add((topic, key, orjson.loads(body)["action"]))
            for interest in wanted:
                for subscription in self._listeners.get(interest, ()):
                    subscription.deliver(Published(topic, key, body))
