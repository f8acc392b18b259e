"""The Faust app: its consumer group and assignor, the tables and the agent that decides.

Faust moves one record at a time, across a thread and through four tasks, and stops every partition while any one
recovers. So its consumer only keeps this worker in the group. Each partition fetches whole batches for the agent, and
restores and writes its own share of the tables' changelog.
"""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Protocol, cast

import faust
from aiokafka import TopicPartition
from aiokafka.errors import KafkaError
from faust.app.base import BootStrategy
from faust.transport.drivers import aiokafka as driver
from faust.types import TP

from phigate.streams.kafka import Connection, KafkaUnavailable, Topics
from phigate.streams.kafka.clients import ResilientClient
from phigate.streams.worker.internals import tables
from phigate.streams.worker.internals.assignor import Assignor
from phigate.streams.worker.placement import Holding

# Faust's services log under the module of their class, and narrate every start and stop.
for module in (__name__, tables.__name__):
    logging.getLogger(module).setLevel(logging.ERROR)

Batch = Callable[[], None]
"""Steps one fetched batch through its partition's engine. It does not raise."""


class _Listener(driver.ConsumerRebalanceListener):
    async def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        consumer = self._thread._ensure_consumer()
        consumer.pause(*assigned)
        # It fetches nothing. Without a position it would ask for one, and after a failover go on asking the old leader.
        for place in assigned:
            consumer.seek(place, 0)
        await super().on_partitions_assigned(assigned)


class _ConsumerThread(driver.AIOKafkaConsumerThread):
    def _create_worker_consumer(self, transport: driver.Transport) -> Any:
        consumer = super()._create_worker_consumer(transport)
        ResilientClient.adopt(consumer._client)
        return consumer


class _Consumer(driver.Consumer):
    RebalanceListener = _Listener

    def _new_consumer_thread(self) -> _ConsumerThread:
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust would report that this consumer fetches nothing."""


class _Transport(driver.Transport):
    Consumer = _Consumer


class _Boot(BootStrategy):
    enable_kafka_producer = False


class _App(faust.App):
    BootStrategy = _Boot

    def _new_transport(self) -> _Transport:
        return _Transport(self.conf.broker_consumer, self)

    def _init_fixups(self) -> list[Any]:
        """Faust would set up Django if DJANGO_SETTINGS_MODULE is set."""
        return []

    def _create_directories(self) -> None:
        """The tables make their own."""

    async def _on_partitions_revoked(self, revoked: set[TP]) -> None:
        """Faust would stop the agent and drop its queue. Fencing makes it safe to decide through a rebalance."""

    async def on_stop(self) -> None:
        """The partitions have stopped already, and there is nothing to flush."""


class Member(Protocol):
    """A worker, as its group sees it. `holding` is called from the consumer's thread."""

    partitions: int

    def holding(self) -> Holding: ...

    def assign(self, active: set[int], standby: set[int]) -> None: ...


class FaustApp:
    """Keeps a worker in its group."""

    def __init__(
        self, connection: Connection, member: Member, *, data: Path, session_timeout: float, standbys: int
    ) -> None:
        self._topics = topics = Topics(connection.prefix)
        self._offset_commit: asyncio.Task[None] | None = None
        self._app = app = _App(
            topics.group,
            broker=[f"kafka://{server}" for server in connection.servers],
            broker_client_id="phigate",
            broker_credentials=_credentials(connection),
            broker_session_timeout=session_timeout,
            broker_heartbeat_interval=min(1.0, session_timeout / 6),
            broker_rebalance_timeout=max(30.0, session_timeout),
            broker_request_timeout=max(40.0, session_timeout + 10),
            broker_max_poll_interval=300.0,
            datadir=data,
            # Variables such as APP_VERSION and BROKER_URL would override these settings, and rename the group.
            env={},
            loop=asyncio.get_running_loop(),
            table_standby_replicas=standbys,
            topic_allow_declare=False,
            topic_disable_leader=True,
            web_enabled=False,
            PartitionAssignor=Assignor,
            Table=tables.ReadOnlyTable,
            TableManager=tables.Manager,
        )
        self.tables = tables.StateTables(app, topics.changelog, data / topics.prefix / "tables", member.assign)
        self._assignor = assignor = cast(Assignor, app.assignor)
        assignor.topics, assignor.partitions, assignor.holding = topics, member.partitions, member.holding
        assignor.on_disk = self.tables.on_disk
        self._queue: asyncio.Future[asyncio.Queue[Batch]] = asyncio.get_running_loop().create_future()

        async def decide(batches: Any) -> None:
            self._queue.set_result(batches.channel.queue)
            stream: AsyncIterator[Batch] = batches
            async for step in stream:
                step()

        app.agent(app.topic(topics.events, acks=False))(decide)

    async def start(self) -> None:
        self._app.finalize()
        self._app.flow_control.resume()
        await self._app.start()

    async def stop(self) -> None:
        await self._app.stop()

    async def leave(self, positions: Mapping[int, int]) -> None:
        """Reports for the last time, if Kafka still listens."""
        with contextlib.suppress(KafkaUnavailable, TimeoutError):
            await asyncio.wait_for(self.report(positions), 3)

    def decide(self, batch: Batch) -> None:
        """Hands a batch to the agent. A partition has at most one waiting, so the queue never fills."""
        self._queue.result().put_nowait(batch)

    @property
    def rebalancing(self) -> bool:
        return bool(self._app.rebalancing)

    async def report(self, positions: Mapping[int, int]) -> None:
        """Shows the group that this worker is alive, and how far it is. Recovery never reads these offsets."""
        if self._app.crash_reason is not None:
            raise KafkaUnavailable(f"the worker left its group: {self._app.crash_reason!r}")
        thread = cast(_Consumer, self._app.consumer)._thread
        await thread.call_thread(self._report, thread._ensure_consumer(), positions)

    async def _report(self, consumer: Any, positions: Mapping[int, int]) -> None:
        try:
            await consumer.getmany()
        except KafkaError as error:
            raise KafkaUnavailable(f"Kafka refused the group {self._topics.group}: {error}") from error
        if self._assignor.has_warmed_up:
            consumer._coordinator.request_rejoin()
        places = {TopicPartition(self._topics.events, number): offset for number, offset in positions.items()}
        offsets = {place: offset for place, offset in places.items() if place in consumer.assignment()}
        if self._offset_commit is None or self._offset_commit.done():
            self._offset_commit = asyncio.create_task(_commit_offsets(consumer, offsets))
        # It retries for as long as the coordinator is away, and aiokafka does not clean up after a cancelled one.
        await asyncio.wait([self._offset_commit], timeout=1)


async def _commit_offsets(consumer: Any, offsets: Mapping[TopicPartition, int]) -> None:
    with contextlib.suppress(KafkaError):
        if offsets:
            await consumer.commit(offsets)


def _credentials(connection: Connection) -> Any:
    context = connection.client_options()["ssl_context"]
    if connection.username is None:
        return context and faust.SSLCredentials(context)
    return faust.SASLCredentials(
        username=connection.username,
        password=connection.password,
        mechanism=connection.sasl_mechanism,
        ssl_context=context,
    )
