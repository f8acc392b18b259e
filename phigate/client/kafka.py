"""The gate over Kafka: one producer, and consumers that stay open on the partitions of the worlds in use."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress

import orjson
from cachetools import LRUCache
from pydantic import ValidationError

from phigate.client.encoding import Encoded
from phigate.client.errors import GateUnavailable
from phigate.client.exchange import REMEMBERED, log
from phigate.client.kafka_reader import Back, Layout, Place, Reader, reaching
from phigate.client.transport import Transport
from phigate.models.events import EVERY_WORLD
from phigate.models.messages import CoherenceUpdate, Output, Topic
from phigate.streams.kafka import Connection, EventSender

# An agent in one world reads one partition. A process in many worlds does not open a consumer for each.
SINGLE_READERS = 8
# Φ is published only when it moves, so a new client looks this far back for its world's.
COHERENCE_LOOK_BACK = 2000
_FLUSH_SECONDS = 2


class _Follower:
    """Hands over every message of one topic, for the worlds that it has been asked to follow."""

    def __init__(self, connection: Connection, topic: Topic, back: Back, take: Callable[[Output], None]) -> None:
        self._connection = connection
        self._topic = topic
        self._back = back
        self._take = take
        self._layout: Layout | None = None
        self._live: dict[Place, asyncio.Future[GateUnavailable | None]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._lock = asyncio.Lock()

    async def follow(self, world: str) -> None:
        """Returns once no later message of this world can be missed."""
        if self._layout is None:
            async with self._lock:
                if self._layout is None:
                    layout = await Layout.of(self._connection)
                    layout.places(self._topic, world)
                    self._layout = layout
        [place] = self._layout.places(self._topic, world)
        if place not in self._live:
            every = self._layout.places(self._topic, None)
            places = [place] if len(self._tasks) < SINGLE_READERS else [p for p in every if p not in self._live]
            self._start(self._layout, places)
        live = self._live[place]
        if problem := live.result() if live.done() else await asyncio.shield(live):
            raise GateUnavailable(str(problem))

    async def close(self) -> None:
        for task in (tasks := list(self._tasks)):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _start(self, layout: Layout, places: list[Place]) -> None:
        live = asyncio.get_running_loop().create_future()
        self._live.update(dict.fromkeys(places, live))
        self._tasks.add(task := asyncio.create_task(self._read(layout, places, live)))
        task.add_done_callback(self._tasks.discard)

    async def _read(self, layout: Layout, places: list[Place], live: asyncio.Future[GateUnavailable | None]) -> None:
        try:
            async with Reader.open(self._connection, layout, places, self._back) as reader:
                while True:
                    if reader.caught_up and not live.done():
                        live.set_result(None)
                    for output in await reader.fetch():
                        self._take(output)
        except GateUnavailable as problem:
            if live.done():
                log.warning("stopped reading %s: %s", self._topic, problem)
            else:
                live.set_result(problem)
        finally:
            # The next call starts a new reader, and a retry brings any decision that was missed.
            for place in places:
                del self._live[place]


class KafkaTransport(Transport):
    likely_delay = "are Kafka and a worker running?"

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._sender: EventSender | None = None
        self._lock = asyncio.Lock()
        self._updates: LRUCache[str, bytes] = LRUCache(REMEMBERED)
        self._decisions = _Follower(connection, "decisions", 0, lambda out: self.on_decision(out.world, out.body))
        self._coherence = _Follower(connection, "coherence", COHERENCE_LOOK_BACK, self._keep_update)

    async def send(self, encoded: Encoded) -> None:
        event = encoded.event
        with reaching(self._connection):
            sender = self._sender or await self._connect()
            if event.type in ("action", "plan"):
                await self._decisions.follow(event.world)
            await sender.send(event.world, encoded.raw)

    def receipts(self, world: str) -> int:
        return self._sender.partitions if self._sender and world == EVERY_WORLD else 1

    @asynccontextmanager
    async def feed(
        self, topics: Sequence[Topic], world: str | None, back: Back = 0
    ) -> AsyncIterator[AsyncIterator[Output]]:
        async with self._open(topics, world, back) as reader:
            yield _outputs(reader, world, forever=True)

    async def decisions_of(self, action: str, world: str | None) -> list[bytes]:
        """The decisions that Kafka still holds and that may be this action's."""
        mention = orjson.dumps(action)
        async with self._open(["decisions"], world, "all") as reader:
            return [output.body async for output in _outputs(reader, world, forever=False) if mention in output.body]

    async def state(self, world: str) -> CoherenceUpdate | None:
        await self._coherence.follow(world)
        with suppress(KeyError, ValidationError):
            return CoherenceUpdate.model_validate_json(self._updates[world])
        return None

    async def close(self) -> None:
        await asyncio.gather(self._decisions.close(), self._coherence.close())
        if self._sender is not None:
            # A producer retries for ever, so flushing to a cluster that is down would never end.
            with suppress(TimeoutError):
                await asyncio.wait_for(self._sender.stop(), _FLUSH_SECONDS)

    async def _connect(self) -> EventSender:
        async with self._lock:
            self._sender = self._sender or await EventSender(self._connection).start()
            return self._sender

    @asynccontextmanager
    async def _open(self, topics: Sequence[Topic], world: str | None, back: Back) -> AsyncIterator[Reader]:
        layout = await Layout.of(self._connection)
        places = [place for topic in topics for place in layout.places(topic, world)]
        async with Reader.open(self._connection, layout, places, back) as reader:
            yield reader

    def _keep_update(self, output: Output) -> None:
        self._updates[output.world] = output.body


async def _outputs(reader: Reader, world: str | None, forever: bool) -> AsyncIterator[Output]:
    while forever or not reader.caught_up:
        for output in await reader.fetch():
            if world in (None, output.world):
                yield output
