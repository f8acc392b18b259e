"""Decides events in this process, as the web layer's backend.

An event is stamped with the time and stepped as it arrives, so the log's order is the order of the steps. The steps
that gather while one commit is on its way to disk make the next. Nothing that a step gave is shown before its commit:
no message, no reading of the state, and no answer to the sender.

An action with text waits for its scores. Its world's later events wait behind it, and other worlds go on.
"""

import asyncio
import logging
import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any, NamedTuple

from phigate.models.events import Event
from phigate.models.messages import Output, Topic
from phigate.models.text import TextScorer, TextScores
from phigate.models.wire import encode_event
from phigate.scoring.driver import Capacity, Driver
from phigate.scoring.engine import Engine
from phigate.scoring.read_ahead import ReadAhead
from phigate.serve.folder import LOG_NAME, GateFolder
from phigate.serve.log import LogFileReader, LogRecord
from phigate.streams.kafka.topics import MAX_BATCH_BYTES
from phigate.web.admission import Admitted
from phigate.web.readings import READINGS
from phigate.web.refusal import Refusal
from phigate.web.subscriptions import Subscription, Switchboard

log = logging.getLogger(__name__)

TICK_SECONDS = 0.25
MAX_QUEUED_BYTES = 32 << 20
# Within a worker's limit for a record, so that the state can always move to one.
_CAPACITY = Capacity(output=MAX_BATCH_BYTES, record=MAX_BATCH_BYTES - 200_000)
_STEPS_PER_TURN = 32


@dataclass
class _NextCommit:
    events: list[LogRecord] = field(default_factory=list)
    on_disk: asyncio.Event = field(default_factory=asyncio.Event)
    oldest_arrival: float | None = None
    """When the action came that has waited longest for it."""


class _Queued(NamedTuple):
    admitted: Admitted
    arrival: float
    stepped: asyncio.Event


class FolderBackend:
    """It takes events while `run` runs."""

    partitions = 1

    def __init__(self, folder: GateFolder, text: TextScorer, operator_key: str | None) -> None:
        self.operator_key = operator_key
        self.folder = folder.path
        self.log = LogFileReader(folder.path / LOG_NAME)
        self.counters: Counter[str] = Counter()
        self.not_ready_because: str | None = None
        self._folder = folder
        self._text = text
        self._driver = Driver(Engine(operator_key=operator_key, store=folder.store), _CAPACITY)
        self._switchboard = Switchboard()
        self._listeners: list[Callable[[Sequence[Output], float | None], None]] = []
        self._next = _NextCommit()
        self._latest: _NextCommit | None = None
        """The commit that holds the last step."""
        self._wanted = asyncio.Event()
        self._ahead = ReadAhead(self._driver)
        self._queues: dict[str, deque[_Queued]] = {}
        self._queued_bytes = 0
        self._to_score: asyncio.Queue[str] = asyncio.Queue()

    async def run(self) -> None:
        """Commits until it is cancelled. Raises StateError if the folder fails."""
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._commit_forever())
                tasks.create_task(self._keep_time())
                while True:
                    tasks.create_task(self._work_off(await self._to_score.get()))
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        finally:
            self.not_ready_because = "the gate is stopping"

    async def send(self, events: Sequence[Admitted]) -> None:
        if self._queued_bytes > MAX_QUEUED_BYTES and any(self._must_queue(event) for event, _ in events):
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "too many events wait for text scores; send it again later")
        queued = []
        for number, admitted in enumerate(events, 1):
            if self._must_queue(admitted.event):
                queued.append(self._queue(admitted))
            else:
                self._step(admitted, time.time())
            if number % _STEPS_PER_TURN == 0:
                await asyncio.sleep(0)
        for waiting in queued:
            await waiting.stepped.wait()
        await self._on_disk()

    def follow(
        self, topics: Collection[Topic], worlds: Collection[str], action: str | None = None
    ) -> AbstractAsyncContextManager[Subscription]:
        return self._switchboard.follow(topics, worlds, action)

    async def ask(self, partition: int, reading: str, arguments: Mapping[str, Any]) -> bytes:
        try:
            return READINGS[reading](self._driver.engine, **arguments)
        finally:
            await self._on_disk()

    def measures(self) -> Mapping[str, float]:
        return {}

    def lag(self) -> Mapping[int, int]:
        return {0: len(self._next.events) + sum(map(len, self._queues.values()))}

    def engines(self) -> Mapping[int, Engine]:
        return {0: self._driver.engine}

    def subscribe(self, listener: Callable[[Sequence[Output], float | None], None]) -> None:
        self._listeners.append(listener)

    def _must_queue(self, event: Event) -> bool:
        return event.world in self._queues or self._driver.text_request(event, _now()) is not None

    def _queue(self, admitted: Admitted) -> _Queued:
        if (world := admitted.event.world) not in self._queues:
            self._queues[world] = deque()
            self._to_score.put_nowait(world)
        if request := self._ahead.joins(admitted.event, _now()):
            self._text.expect(request)
        self._queues[world].append(queued := _Queued(admitted, time.time(), asyncio.Event()))
        self._queued_bytes += len(admitted.encoded)
        return queued

    async def _work_off(self, world: str) -> None:
        """A task of its own, so that a sender who hangs up neither stops the scorer nor upsets the world's order."""
        queue = self._queues[world]
        while queue:
            (admitted, arrival, stepped), scored, scores = queue[0], None, None
            # Asked again after scoring, because a policy for every world may have come meanwhile.
            while (request := self._driver.text_request(admitted.event, _now())) is not None and request != scored:
                scored, scores = request, await self._text.score(request)
                self.counters["texts"] += 1
            self._step(admitted, arrival, scores)
            self._ahead.leaves(admitted.event)
            self._queued_bytes -= len(queue.popleft().admitted.encoded)
            stepped.set()
            # Scores that were ready at once gave the other tasks no turn.
            if len(queue) % _STEPS_PER_TURN == 1:
                await asyncio.sleep(0)
        del self._queues[world]

    def _step(self, admitted: Admitted, arrival: float, text: TextScores | None = None) -> None:
        (event, raw), now, commit = admitted, _now(), self._next
        # First, so that if the store fails in this step, the commit meets that error and ends the gate.
        self._wanted.set()
        self._latest = commit
        commit.events.append(LogRecord("events", now, raw, lasting=event.type == "policy"))
        if event.type == "action":
            commit.oldest_arrival = min(arrival, commit.oldest_arrival or arrival)
        self._driver.step(event, now, text, raw)

    async def _on_disk(self) -> None:
        if self._latest is not None:
            await self._latest.on_disk.wait()

    async def _commit_forever(self) -> None:
        while True:
            await self._wanted.wait()
            self._wanted.clear()
            self._folder.store.check()
            commit, self._next = self._next, _NextCommit()
            changes, outputs, number = self._driver.drain()
            messages = [LogRecord(topic, commit.events[-1].at, body) for topic, _, body in outputs]
            await self._folder.commit(commit.events + messages, changes)
            self._driver.settle(number)
            self._publish(commit, outputs)

    def _publish(self, commit: _NextCommit, outputs: list[Output]) -> None:
        self._switchboard.publish(outputs)
        commit.on_disk.set()
        self.counters.update({"commits": 1, "events": len(commit.events)})
        self.counters.update(output.topic for output in outputs)
        self.counters["engine_failures"] = self._driver.failures
        for listener in self._listeners:
            try:
                listener(outputs, commit.oldest_arrival and time.time() - commit.oldest_arrival)
            except Exception:
                log.exception("a listener failed")

    async def _keep_time(self) -> None:
        while True:
            self._folder.store.check()
            for tick in self._driver.ticks(_now()):
                self._step(Admitted(tick, encode_event(tick)), time.time())
            await asyncio.sleep(TICK_SECONDS)


def _now() -> float:
    """In whole milliseconds, as on Kafka, so that the time in an exported log is the very time of the step."""
    return time.time_ns() // 1_000_000 / 1000
