"""The gate in this process: the same core as a worker's, with the wall clock for the log's time."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

import orjson

from phigate.client.encoding import Encoded
from phigate.client.errors import GateUnavailable
from phigate.client.transport import Transport
from phigate.models.errors import EventError
from phigate.models.events import Event, Tick, new_id
from phigate.models.messages import Output, Topic
from phigate.models.policy.model import Policy
from phigate.models.text import TextScores
from phigate.models.views import WorldView
from phigate.scoring.driver import Driver
from phigate.scoring.views import world_view
from phigate.text.scores import score_text

TICK_SECONDS = 0.25
BACKLOG = 100_000


class _Subscriber:
    def __init__(self, topics: Sequence[Topic], world: str | None) -> None:
        self._topics = topics
        self._world = world
        self._queue: asyncio.Queue[Output] = asyncio.Queue()
        self._overrun = False

    def offer(self, output: Output) -> None:
        if output.topic in self._topics and self._world in (None, output.world):
            self._overrun |= self._queue.qsize() >= BACKLOG
            if not self._overrun:
                self._queue.put_nowait(output)

    def __aiter__(self) -> "_Subscriber":
        return self

    async def __anext__(self) -> Output:
        if self._overrun and self._queue.empty():
            raise GateUnavailable(f"the subscription fell more than {BACKLOG} messages behind")
        return await self._queue.get()


class LocalTransport(Transport):
    likely_delay = "a text model may still be loading; `phigate model` fetches them ahead of time"

    def __init__(self, policy: Policy, operator_key: str | bytes | None) -> None:
        self._driver = Driver.in_memory(policy, operator_key)
        self._subscribers: set[_Subscriber] = set()
        self._ticker: asyncio.Task[None] | None = None

    async def send(self, encoded: Encoded) -> None:
        self._ticker = self._ticker or asyncio.create_task(self._keep_time())
        # As a real send would, so that an agent which retries in a loop lets the one that it waits for finish.
        await asyncio.sleep(0)
        event = encoded.event
        outputs = self._step(event, await self._text_scores(event), encoded.raw)
        if event.type != "action":
            for output in outputs:
                if output.topic == "rejects":
                    raise EventError(orjson.loads(output.body)["reason"])

    @asynccontextmanager
    async def feed(self, topics: Sequence[Topic], world: str | None) -> AsyncIterator[AsyncIterator[Output]]:
        self._subscribers.add(subscriber := _Subscriber(topics, world))
        try:
            yield subscriber
        finally:
            self._subscribers.discard(subscriber)

    async def state(self, world: str) -> WorldView | None:
        if world in (worlds := self._driver.engine.worlds):
            self._step(Tick(world=world, id=new_id()))
        return world_view(worlds[world]) if world in worlds else None

    async def close(self) -> None:
        if self._ticker is not None:
            self._ticker.cancel()

    async def _text_scores(self, event: Event) -> TextScores | None:
        scored, scores = None, None
        # Asked again after scoring, because the session's goal may have changed meanwhile.
        while (request := self._driver.text_request(event, time.time())) is not None and request != scored:
            scored, scores = request, await asyncio.to_thread(score_text, request)
        return scores

    def _step(self, event: Event, text: TextScores | None = None, raw: bytes | None = None) -> list[Output]:
        outputs = self._driver.step(event, time.time(), text, raw)
        for output in outputs:
            if output.topic == "decisions":
                self.on_decision(output.world, output.body)
            for subscriber in self._subscribers:
                subscriber.offer(output)
        return outputs

    async def _keep_time(self) -> None:
        while True:
            await asyncio.sleep(TICK_SECONDS)
            for tick in self._driver.ticks(time.time()):
                self._step(tick)
