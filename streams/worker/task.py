"""The active task of a partition: read, decide, commit, publish, each overlapping the others.

An output leaves only after the changelog has acknowledged the commit that holds it, its state and its input position.
One commit is in flight at a time, and the next holds whatever happened meanwhile: batches grow with load, and a lone
decision waits for nothing.
"""

import asyncio
import contextlib
import itertools
import logging
import time
from collections import deque
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

from phigate.models.errors import StateError
from phigate.models.events import EVERY_WORLD, PolicyEvent
from phigate.models.messages import Output
from phigate.models.policy.model import Policy
from phigate.models.signing import sign
from phigate.models.text import TextRequest
from phigate.models.wire import encode_event
from phigate.scoring.driver import Capacity, Driver
from phigate.streams.kafka.topics import OUTPUT_KINDS
from phigate.streams.worker import crashes
from phigate.streams.worker.changelog import BATCH_BYTES, PART_BYTES
from phigate.streams.worker.checkpoints import CHECKPOINT_KEY, in_parts, outbox_key
from phigate.streams.worker.context import Context
from phigate.streams.worker.internals.batches import Record, build_batch
from phigate.streams.worker.internals.cluster import Fetched, OutOfRange
from phigate.streams.worker.outbox import Outbox
from phigate.streams.worker.recovery import Recovered
from phigate.streams.worker.sequencer import Sequencer

log = logging.getLogger(__name__)

FETCH_BYTES = 256 << 10
# Reading stops while this much waits for a commit, so overload grows the lag and not the memory.
MAX_UNSEALED_EVENTS = 2_000
MAX_UNSEALED_BYTES = 2 << 20
# Events that no one waits on ride with the next decision's commit, or go by themselves after this long.
LINGER_SECONDS = 0.05
TICK_SECONDS = 1.0
# A partition's leader forgets the epoch of a producer that has been silent for a day.
KEEP_FENCE_SECONDS = 600.0
SEED_ID = "initial-policy"
_OUTBOX_SLOTS = 2
_BATCH_OVERHEAD = 2048


class _Unpublished(NamedTuple):
    slot: int
    parts: int
    outbox: Outbox
    outputs: list[Output]
    oldest_decided: float | None


class ActiveTask:
    def __init__(self, context: Context, number: int, recovered: Recovered) -> None:
        self._context = context
        self._number = number
        self._events = (context.topics.events, number)
        self.engine, self._changelog, self.checkpoint = recovered
        limit = min(context.shapes[context.topics.name(kind)].max_batch_bytes for kind in OUTPUT_KINDS)
        self._driver = Driver(self.engine, Capacity(limit - _BATCH_OVERHEAD, BATCH_BYTES - _BATCH_OVERHEAD))
        self.sequencer = Sequencer(self._driver, number, self.checkpoint, self._ask, context.text.expect)
        self.end_offset = self.checkpoint.position
        self._inherited = self.checkpoint
        self._stepping = self.checkpoint.stepping
        self._released = False
        self._loop = asyncio.get_running_loop()
        self._tasks = asyncio.TaskGroup()
        self._intake: set[asyncio.Task[None]] = set()
        self._unpublished: deque[_Unpublished] = deque()
        self._slots = itertools.cycle(range(_OUTBOX_SLOTS))
        self._commit_wanted = asyncio.Event()
        self._publish_wanted = asyncio.Event()
        self._published = asyncio.Event()
        self._room = asyncio.Event()
        self._fed = asyncio.Event()
        self._linger: asyncio.TimerHandle | None = None
        self._next_commit: list[asyncio.Future[bool]] = []
        self._committed_at = time.time()
        self._taking = True
        self._over = False

    def seed(self, policy: Policy) -> None:
        """Makes `policy` the default before any event, as `replay --policy` does."""
        event, key = PolicyEvent(world=EVERY_WORLD, id=SEED_ID, policy=policy), self._context.operator_key
        self.sequencer.seed(sign(event, key, datetime.fromtimestamp(0, UTC)) if key else event)
        self.probe()

    async def run(self, leave: asyncio.Event) -> None:
        """Works until `leave` is set, then commits and publishes what it has stepped."""
        try:
            async with self._tasks:
                pipeline = [self._tasks.create_task(job) for job in (self._commit_forever(), self._publish_forever())]
                self._intake |= {self._tasks.create_task(job) for job in (self._read_forever(), self._tick_forever())}
                await leave.wait()
                await self._wind_down()
                for task in pipeline:
                    task.cancel()
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from failures.exceptions[0].__cause__
        finally:
            self._taking, self._over = False, True
            _settle(self._next_commit, False)

    def probe(self) -> None:
        """Commits now, which fails if another worker has taken the partition."""
        self._commit_wanted.set()

    async def committed(self) -> bool:
        """Waits until all that the engine holds now is durable. False if the task ends first."""
        if self._over:
            return False
        waiter: asyncio.Future[bool] = self._loop.create_future()
        self._next_commit.append(waiter)
        self.probe()
        return await waiter

    async def catch_up(self) -> None:
        """Waits until the events that are in the log now have been taken in."""
        end = await self._context.cluster.end_offset(self._events, "offsets")
        while self.sequencer.next_offset < end:
            await self._fed.wait()

    async def _wind_down(self) -> None:
        self._taking = False
        for task in self._intake:
            task.cancel()
        await self.committed()
        await self._published_all_but(0)
        # Recording that nothing is unpublished spares the next owner from sending copies.
        self._released, self._stepping = True, None
        await self.committed()

    async def _read_forever(self) -> None:
        if not self._inherited.released:
            await self._step_suspects()
        while True:
            await self._decide(await self._fetch())
            await self._wait_until(self._has_room)

    async def _step_suspects(self) -> None:
        """Announces each of the events that the last owner may have died on, before it is stepped (crashes.py)."""
        sequencer, end = self.sequencer, await self._context.cluster.end_offset(self._events, ("read", self._number))
        suspects = crashes.Suspects(self._inherited, end)
        while suspects.among(sequencer.next_offset):
            records, after, end = await self._fetch()
            while records and suspects.among(records[0].offset):
                size = 1 if suspects.alone(records[0].offset) else crashes.GROUP
                await self._step_announced(records[:size], suspects)
                records = records[size:]
            await self._decide(Fetched(records, after, end))
            await self._wait_until(self._has_room)

    async def _step_announced(self, records: list[Record], suspects: crashes.Suspects) -> None:
        sequencer, first, stop = self.sequencer, records[0], records[-1].offset + 1
        alone = suspects.alone(first.offset)
        stepping = suspects.announce(first.offset, stop)
        async with self._context.one_suspect if alone else contextlib.nullcontext():
            self._stepping = stepping
            await self.committed()
            if stepping.deaths >= crashes.DEATHS_TO_SET_ASIDE:
                log.error("setting aside an event", extra={"partition": self._number, "offset": first.offset})
                self._context.counters["events_set_aside"] += 1
                sequencer.set_aside(first, crashes.REASON, parsing=stepping.deaths == crashes.DEATHS_TO_SET_ASIDE)
            else:
                await self._decide(Fetched(records, stop, self.end_offset))
            await self._wait_until(lambda: not (sequencer.blocked or (alone and sequencer.parked_events)))
            if alone:
                await self.committed()

    async def _fetch(self) -> Fetched:
        offset, channel = self.sequencer.next_offset, ("read", self._number)
        try:
            fetched = await self._context.cluster.fetch(self._events, offset, FETCH_BYTES, channel, wait=True)
        except OutOfRange:
            fetched = await self._skip_deleted_events()
        self.end_offset = fetched.end_offset
        return fetched

    def _has_room(self) -> bool:
        return not (self.sequencer.blocked or self._is_full())

    def _is_full(self) -> bool:
        sequencer = self.sequencer
        return sequencer.unsealed_events >= MAX_UNSEALED_EVENTS or sequencer.unsealed_bytes >= MAX_UNSEALED_BYTES

    async def _wait_until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._room.clear()
            await self._room.wait()

    async def _decide(self, fetched: Fetched) -> None:
        if fetched.next_offset == self.sequencer.next_offset:
            return
        done = self._loop.create_future()

        def step() -> None:
            if done.cancelled() or not self._taking:
                return
            try:
                self.sequencer.feed(fetched.records, fetched.next_offset)
            except Exception as error:
                done.set_exception(error)
            else:
                self._schedule_commit()
                done.set_result(None)

        self._context.app.decide(step)
        await done
        self._fed.set()
        self._fed.clear()

    async def _skip_deleted_events(self) -> Fetched:
        wanted = self.sequencer.next_offset
        first = await self._context.cluster.first_offset(self._events, ("read", self._number))
        if first <= wanted:
            raise StateError(
                f"partition {self._number} of {self._events[0]} ends before offset {wanted}, which the stored state "
                "has reached: the topic was truncated or created again; start a new gate with another --prefix"
            )
        lost = {"partition": self._number, "from": wanted, "to": first}
        log.error("Kafka's retention deleted events before they were decided", extra=lost)
        self._context.counters["events_lost"] += first - wanted
        return Fetched([], first, first)

    def _ask(self, world: str, request: TextRequest) -> None:
        self._intake.add(task := self._tasks.create_task(self._score(world, request)))
        task.add_done_callback(self._intake.discard)

    async def _score(self, world: str, request: TextRequest) -> None:
        scores = await self._context.text.score(request)
        self._context.counters["texts"] += 1
        self.sequencer.resume(world, scores)
        self._schedule_commit()
        self._room.set()

    def _schedule_commit(self) -> None:
        if self.sequencer.urgent or self._is_full():
            self._commit_wanted.set()
        elif self._linger is None:
            self._linger = self._loop.call_later(LINGER_SECONDS, self._commit_wanted.set)

    async def _commit_forever(self) -> None:
        while True:
            await self._commit_wanted.wait()
            await self._published_all_but(_OUTBOX_SLOTS - 1)
            self._commit_wanted.clear()
            if self._linger is not None:
                self._linger.cancel()
                self._linger = None
            waiters, self._next_commit = self._next_commit, []
            try:
                await self._commit()
                _settle(waiters, True)
            finally:
                _settle(waiters, False)
            # The publisher goes first: its outputs are waited for, and sealing the next commit takes time.
            await asyncio.sleep(0)

    async def _commit(self) -> None:
        context, started = self._context, time.time()
        # 1. Seal the state and the outputs of every step so far.
        sealed = self.sequencer.seal()
        entries, outputs, drain = sealed.drained
        self._room.set()
        # 2. Add the outbox and the checkpoint.
        new = []
        if outputs or sealed.forwards:
            outbox, slot = Outbox.of(outputs, sealed.forwards, context.topics, context.shapes), next(self._slots)
            entries += (parts := in_parts(outbox_key(slot), outbox.encode(), PART_BYTES))
            new.append(_Unpublished(slot, len(parts), outbox, outputs, sealed.oldest_decided))
        checkpoint = self.checkpoint._replace(
            position=sealed.position,
            parked=sealed.parked,
            outboxes=[(waiting.slot, waiting.parts) for waiting in (*self._unpublished, *new)],
            released=self._released,
            stepping=self._stepping,
        )
        entries.append((CHECKPOINT_KEY, checkpoint.encode()))
        # 3. Write it all to the changelog in one batch, and on Kafka's ack to the tables.
        await self._changelog.commit(entries)
        # 4. The engine can read the changes from the tables now.
        self._driver.settle(drain)
        self.checkpoint, self._committed_at = checkpoint, started
        # 5. Publish.
        if new:
            self._unpublished += new
            self._publish_wanted.set()
        context.counters["commits"] += 1
        context.counters["events"] += sealed.events
        context.counters["forwarded"] += len(sealed.forwards)
        context.counters["engine_failures"] += self._driver.failures
        self._driver.failures = 0

    async def _publish_forever(self) -> None:
        while True:
            await self._publish_wanted.wait()
            self._publish_wanted.clear()
            while self._unpublished:
                await self._unpublished[0].outbox.publish(self._context.cluster, ("publish", self._number))
                *_, outputs, appended = self._unpublished.popleft()
                self._context.on_published(outputs, None if appended is None else max(0.0, self._log_time() - appended))
                self._published.set()

    async def _published_all_but(self, count: int) -> None:
        while len(self._unpublished) > count:
            self._published.clear()
            await self._published.wait()

    async def _tick_forever(self) -> None:
        """Writes ticks to the log, so that time passing is replayed like everything else."""
        last_tick = -1
        while True:
            await asyncio.sleep(TICK_SECONDS)
            now = time.time()
            if self.checkpoint.outboxes or now - self._committed_at > KEEP_FENCE_SECONDS:
                self.probe()
            if self.checkpoint.position > last_tick and (ticks := self._driver.ticks(self._log_time())):
                batch = build_batch((tick.world.encode(), encode_event(tick)) for tick in ticks)
                offsets = await self._context.cluster.append({self._events: batch}, ("publish", self._number))
                last_tick = offsets[self._events] + len(ticks) - 1

    def _log_time(self) -> float:
        return self._context.cluster.now(self._events)


def _settle(waiters: list[asyncio.Future[bool]], result: bool) -> None:
    for waiter in waiters:
        if not waiter.done():
            waiter.set_result(result)
