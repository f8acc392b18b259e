"""A worker: joins the group, runs the partitions that it is given, and shows them to the rest of the process."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable, Coroutine, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self, TypeVar

from phigate.models.errors import InputError, PhigateError
from phigate.models.messages import Output
from phigate.models.policy.file import load_policy
from phigate.models.policy.model import Policy
from phigate.models.text import TextScorer
from phigate.scoring.engine import Engine
from phigate.streams.kafka import Connection, Topics, ensure_topics, partition_of
from phigate.streams.worker.context import Context, Listener
from phigate.streams.worker.internals.cluster import Cluster
from phigate.streams.worker.internals.faust_app import FaustApp
from phigate.streams.worker.partition import Partition
from phigate.streams.worker.placement import HEAVY_RECORDS, Holding
from phigate.streams.worker.shared_settings import SharedSettings, changed_partitions
from phigate.streams.worker.task import ActiveTask
from phigate.streams.worker.watchdog import Watchdog

log = logging.getLogger(__name__)

T = TypeVar("T")
REPORT_SECONDS = 1.0
CATCH_UP_SECONDS = 1.0
_COUNTERS = (
    "events decisions coherence alerts rejects forwarded texts commits recoveries fenced "
    "engine_failures events_set_aside events_lost damaged_tables"
)


class NotOwner(PhigateError):
    """The partition is not on this worker now: it is another's, or it is recovering."""


@dataclass(frozen=True)
class WorkerSettings:
    """`partitions` and `replication` are for new topics."""

    connection: Connection
    data: Path
    policy: Policy | None = None
    operator_key: str | None = field(default=None, repr=False)
    partitions: int | None = None
    replication: int | None = None
    session_timeout: float = 10.0
    standbys: int = 1


class Worker:
    """Use it with `async with`, and call everything on its event loop."""

    def __init__(self, settings: WorkerSettings, text: TextScorer) -> None:
        self.settings = settings
        self._text = text
        self.counters = Counter(dict.fromkeys(_COUNTERS.split(), 0))
        """Totals since the start."""
        self.partitions = 0
        """How many the gate has."""
        self._context: Context
        self._partitions: list[Partition] = []
        self._listeners: list[Listener] = []
        self._exits = AsyncExitStack()
        self._assigned = False
        self._stopping = False

    @property
    def ready(self) -> bool:
        return self.not_ready_because is None

    @property
    def not_ready_because(self) -> str | None:
        if self._stopping:
            return "this worker is stopping"
        if not self._assigned:
            return "this worker is joining its group"
        if stall := self._context.cluster.stalls.longest():
            return f"this worker has waited {stall.seconds:.0f} s for Kafka: {stall.cause}"
        if not all(partition.task for partition in self._partitions if partition.role == "active"):
            return "this worker is recovering its partitions"
        if self._context.shared_settings.confirming:
            return "this worker has pushed its policy, and some partition has not applied it yet"
        return None

    def engine(self, world: str) -> Engine | None:
        """The engine of the world's partition, if it is here. Only to be read; it may be ahead of the changelog."""
        return self.engines().get(partition_of(world, self.partitions)) if self.partitions else None

    def engines(self) -> dict[int, Engine]:
        """The engine of each partition that is being decided here."""
        return {number: task.engine for number, task in self._tasks().items()}

    async def read(self, partition: int, view: Callable[[Engine], T]) -> T:
        """`view` of a partition's engine, returned once all that it could see is durable. Raises NotOwner.

        It sees the events that were in the log at the call, unless they wait for text scores or in a long backlog.
        """
        if task := self._tasks().get(partition):
            with suppress(TimeoutError):
                await asyncio.wait_for(task.catch_up(), CATCH_UP_SECONDS)
        if task and task is self._tasks().get(partition):  # else its tables may have closed meanwhile
            seen = view(task.engine)
            if await task.committed():
                return seen
        raise NotOwner(f"partition {partition} is not on this worker now")

    def lag(self) -> dict[int, int]:
        """By partition, the events that are known to be in the log and are not committed yet.

        It is empty during a stall, when the log may have grown unseen.
        """
        if self._assigned and self._context.cluster.stalls.longest():
            return {}
        return {
            number: max(0, task.end_offset - task.checkpoint.position) + task.sequencer.parked_events
            for number, task in self._tasks().items()
        }

    def measures(self) -> dict[str, float]:
        """The present figures of what the worker depends on, by the name of their metric."""
        standbys = [partition.replica for partition in self._partitions if partition.role == "standby"]
        return self.watchdog.measures() | {
            "standbys": sum(replica.is_warm for replica in standbys),
            "standby_lag_records": max((replica.lag for replica in standbys), default=0),
            "changelog_losses": sum(partition.replica.losses for partition in self._partitions),
            "table_bytes": sum(self._context.app.tables.sizes().values()),
        }

    def subscribe(self, listener: Listener) -> None:
        """Calls `listener` with each commit's outputs once they are published. It holds up decisions while it runs."""
        self._listeners.append(listener)

    async def wait(self) -> None:
        """Runs until cancelled. Raises what the worker cannot go on from."""
        await asyncio.shield(self._failure)

    async def __aenter__(self) -> Self:
        self._failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        try:
            await self._start()
        except BaseException:
            await self._exits.aclose()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        self._stopping = True
        self._reporter.cancel()
        await asyncio.gather(*(partition.stop() for partition in self._partitions))
        positions = {number: it.position for number, it in enumerate(self._partitions) if it.position is not None}
        try:
            await self._context.app.leave(positions)
        finally:
            await self._exits.aclose()
        log.info("stopped")

    def holding(self) -> Holding:
        held = dict(enumerate(self._partitions))
        return Holding(
            active={number for number, it in held.items() if it.role == "active"},
            standby={number for number, it in held.items() if it.role == "standby"},
            warm={number for number, it in held.items() if it.task or it.replica.is_warm},
            heavy={number for number, it in held.items() if it.role and it.replica.end >= HEAVY_RECORDS},
        )

    def assign(self, active: set[int], standby: set[int]) -> None:
        """The group's answer to a rebalance. Partitions that stay have not stopped for it."""
        if self._stopping:
            return
        for number, partition in enumerate(self._partitions):
            partition.assume("active" if number in active else "standby" if number in standby else None)
        for task in self._tasks().values():
            task.probe()
        self._assigned = True
        log.info("assigned", extra={"partitions": sorted(active), "standbys": sorted(standby)})

    async def _start(self) -> None:
        settings, connection = self.settings, self.settings.connection
        topics = Topics(connection.prefix)
        shapes = await ensure_topics(connection, settings.partitions, settings.replication)
        self.partitions = shapes[topics.events].partitions
        if shapes[topics.changelog].partitions != self.partitions:
            raise changed_partitions(topics.events, self.partitions, shapes[topics.changelog].partitions)
        if settings.partitions not in (None, self.partitions):
            raise InputError(f"{topics.events} has {self.partitions} partitions, which cannot be changed")
        cluster = Cluster(connection, shapes)
        self._exits.push_async_callback(cluster.stop)
        await cluster.start()
        self.watchdog = Watchdog(connection, cluster, shapes, settings.replication)
        self._run_until_exit(self.watchdog.watch_brokers())
        self._run_until_exit(self.watchdog.watch_topics())
        await cluster.wait_for_coordinator(topics.group)
        shared_settings = SharedSettings(cluster, topics, self.partitions, settings.operator_key)
        await shared_settings.join(settings.policy, None if settings.policy else load_policy())
        self._run_until_exit(shared_settings.confirm())
        app = FaustApp(
            connection,
            self,
            data=settings.data,
            session_timeout=settings.session_timeout,
            standbys=settings.standbys,
        )
        self._context = Context(
            cluster,
            app,
            topics,
            shapes,
            shared_settings,
            self._text,
            settings.operator_key,
            settings.data,
            self.counters,
            self._tell,
        )
        self._partitions = [Partition(self._context, number) for number in range(self.partitions)]
        for partition in self._partitions:
            partition.running.add_done_callback(self._fail_with)
        # The tables close after the worker has left the group, so that the next owners do not wait for the disk.
        self._exits.callback(self._close_tables)
        self._exits.push_async_callback(app.stop)
        await app.start()
        self._reporter = asyncio.create_task(self._report_forever())
        self._reporter.add_done_callback(self._fail_with)

    def _run_until_exit(self, job: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(job)
        task.add_done_callback(self._fail_with)
        self._exits.callback(task.cancel)

    def _close_tables(self) -> None:
        for partition in self._partitions:
            partition.running.cancel()
            partition.replica.close()
        self._context.app.tables.release()

    async def _report_forever(self) -> None:
        context, was_ready = self._context, False
        while True:
            await asyncio.sleep(REPORT_SECONDS if was_ready else 0.05)
            if self.ready and not was_ready:
                was_ready = True
                log.info("ready", extra={"broker": self.settings.connection.broker, "events": context.topics.events})
            await context.app.report({number: t.checkpoint.first_unapplied for number, t in self._tasks().items()})

    def _tell(self, outputs: Sequence[Output], latency: float | None) -> None:
        for output in outputs:
            self.counters["shares" if output.topic == "events" else output.topic] += 1
        for listener in self._listeners:
            try:
                listener(outputs, latency)
            except Exception:
                log.exception("a listener failed")

    def _fail_with(self, task: "asyncio.Task[None]") -> None:
        if not task.cancelled() and (error := task.exception()) and not self._failure.done():
            self._failure.set_exception(error)

    def _tasks(self) -> dict[int, ActiveTask]:
        return {number: it.task for number, it in enumerate(self._partitions) if it.task and it.role == "active"}
