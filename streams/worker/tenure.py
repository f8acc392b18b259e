"""One unbroken spell of owning a partition: read, decide, commit, publish, each overlapping the others.

An output leaves only after the changelog has acknowledged the commit that holds it, its state and its input position.
One commit is in flight at a time, and the next holds whatever happened meanwhile: batches grow with load, and a lone
decision waits for nothing.
"""

import asyncio
import itertools
import logging
import time
from collections import deque
from datetime import UTC, datetime
from typing import NamedTuple

from phigate.models.errors import StateError
from phigate.models.events import EVERY_WORLD, PolicyEvent, Tick, new_id
from phigate.models.messages import Output
from phigate.models.policy.model import Policy
from phigate.models.signing import sign
from phigate.models.text import TextRequest
from phigate.models.wire import encode_event
from phigate.streams.kafka.topics import OUTPUT_KINDS
from phigate.streams.worker.changelog import PART_BYTES
from phigate.streams.worker.commits import COMMIT_KEY, in_parts, outbox_key
from phigate.streams.worker.context import Context
from phigate.streams.worker.internals.batches import KeyValue, build_batch
from phigate.streams.worker.internals.cluster import Fetched, OutOfRange
from phigate.streams.worker.outbox import Outbox
from phigate.streams.worker.recovery import Recovered
from phigate.streams.worker.sequencer import Faults, Sequencer
from phigate.streams.worker.snapshots import save_snapshot

log = logging.getLogger(__name__)

FETCH_BYTES = 256 << 10
# Reading stops while this much waits for a commit, so overload grows the lag and not the memory.
MAX_UNSEALED_EVENTS = 2_000
MAX_UNSEALED_BYTES = 2 << 20
# Events that no one waits on ride with the next decision's commit, or go by themselves after this long.
LINGER_SECONDS = 0.05
TICK_SECONDS = 1.0
TICKS_AT_ONCE = 500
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


class Tenure:
    def __init__(self, context: Context, number: int, recovered: Recovered, faults: Faults) -> None:
        self._context = context
        self._number = number
        self._events = (context.topics.events, number)
        self.engine, self._changelog, self.commit = recovered
        limit = min(context.shapes[context.topics.name(kind)].max_batch_bytes for kind in OUTPUT_KINDS)
        self.sequencer = Sequencer(self.engine, number, self.commit, faults, self._ask, limit - _BATCH_OVERHEAD)
        self.end_offset = self.commit.position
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
        """Waits until all that the engine holds now is durable. False if the tenure ends first."""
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

    def save_snapshot(self) -> None:
        """Only after `run` has returned, when the engine holds exactly what is committed."""
        entries = itertools.chain(self.engine.dump(), [self._changelog.fence, (COMMIT_KEY, self.commit.encode())])
        save_snapshot(self._context.snapshot_path(self._number), entries, self._changelog.end, self._committed_at)

    async def _wind_down(self) -> None:
        self._taking = False
        for task in self._intake:
            task.cancel()
        await self.committed()
        await self._published_all_but(0)
        # Recording that nothing is unpublished spares the next owner from sending copies.
        await self.committed()

    async def _read_forever(self) -> None:
        sequencer, cluster, channel = self.sequencer, self._context.cluster, ("read", self._number)
        while True:
            try:
                fetched = await cluster.fetch(self._events, sequencer.next_offset, FETCH_BYTES, channel, wait=True)
            except OutOfRange:
                fetched = await self._skip_deleted_events()
            self.end_offset = fetched.end_offset
            if fetched.next_offset != sequencer.next_offset:
                await self._decide(fetched)
                self._fed.set()
                self._fed.clear()
            while (
                sequencer.blocked
                or sequencer.unsealed_events >= MAX_UNSEALED_EVENTS
                or sequencer.unsealed_bytes >= MAX_UNSEALED_BYTES
            ):
                self._room.clear()
                await self._room.wait()

    async def _decide(self, fetched: Fetched) -> None:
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
        sequencer = self.sequencer
        full = sequencer.unsealed_events >= MAX_UNSEALED_EVENTS or sequencer.unsealed_bytes >= MAX_UNSEALED_BYTES
        if sequencer.urgent or full:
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
        sealed = self.sequencer.seal()
        self._room.set()
        entries, new = sealed.state, []
        if sealed.outputs or sealed.forwards:
            outbox, slot = Outbox.of(sealed.outputs, sealed.forwards, context.topics, context.shapes), next(self._slots)
            entries += (parts := in_parts(outbox_key(slot), outbox.encode(), PART_BYTES))
            new.append(_Unpublished(slot, len(parts), outbox, sealed.outputs, sealed.oldest_decided))
        outboxes = [(waiting.slot, waiting.parts) for waiting in (*self._unpublished, *new)]
        commit = self.commit._replace(position=sealed.position, parked=sealed.parked, outboxes=outboxes)
        entries.append((COMMIT_KEY, commit.encode()))
        await self._make_durable(entries, new)
        self.commit, self._committed_at = commit, started
        context.counters["commits"] += 1
        context.counters["events"] += sealed.events
        context.counters["forwarded"] += len(sealed.forwards)

    async def _make_durable(self, entries: list[KeyValue], new: list[_Unpublished]) -> None:
        await self._changelog.commit(entries)
        if new:
            self._unpublished += new
            self._publish_wanted.set()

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
            if self.commit.outboxes or now - self._committed_at > KEEP_FENCE_SECONDS:
                self.probe()
            if self.commit.position > last_tick and (worlds := self.engine.due(self._log_time())):
                for start in range(0, len(worlds), TICKS_AT_ONCE):
                    last_tick = await self._send_ticks(worlds[start : start + TICKS_AT_ONCE])

    def _log_time(self) -> float:
        return self._context.cluster.now(self._events)

    async def _send_ticks(self, worlds: list[str]) -> int:
        batch = build_batch((world.encode(), encode_event(Tick(world=world, id=new_id()))) for world in worlds)
        offsets = await self._context.cluster.append({self._events: batch}, ("publish", self._number))
        return offsets[self._events] + len(worlds) - 1


def _settle(waiters: list[asyncio.Future[bool]], result: bool) -> None:
    for waiter in waiters:
        if not waiter.done():
            waiter.set_result(result)
