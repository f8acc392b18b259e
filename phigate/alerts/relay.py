"""Reads the alerts topic for one webhook, in a consumer group of its own, so that a dead receiver holds up no other."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import aiohttp
from aiokafka import ConsumerRebalanceListener, OffsetAndMetadata, TopicPartition
from aiokafka.errors import CommitFailedError, IllegalStateError

from phigate.alerts.delivery import AlertRecord, Delivery, DeliverySettings
from phigate.alerts.progress import Bookmark
from phigate.alerts.webhook import Webhook
from phigate.streams.kafka import Connection, KafkaUnavailable, Topics
from phigate.streams.kafka.clients import Consumer

log = logging.getLogger(__name__)

_POLL_MS = 250
_GRACE_SECONDS = 5.0


@dataclass(frozen=True)
class RelaySettings(DeliverySettings):
    connection: Connection


class Relay(ConsumerRebalanceListener):  # type: ignore[misc]
    """Each partition is delivered in order, by a task of its own. Relays with the same URL share the partitions."""

    def __init__(self, webhook: Webhook, settings: RelaySettings) -> None:
        self._webhook = webhook
        self._settings = settings
        self._topic = Topics(settings.connection.prefix).alerts
        self.group = f"{self._topic}.{webhook.fingerprint}"
        self._named = {"host": webhook.host, "group": self.group}
        self._tasks: list[asyncio.Task[None]] = []
        self._revoked = asyncio.Event()

    async def run(self) -> None:
        """Delivers until cancelled."""
        self._failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._consumer = Consumer(
            self._settings.connection,
            group_id=self.group,
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            fetch_max_wait_ms=_POLL_MS,
            heartbeat_interval_ms=1000,
            # Nothing else tells it that a deleted topic is back, or that the topic has more partitions.
            metadata_max_age_ms=2000,
            # Waiting out a receiver's outage is no reason to leave the group.
            max_poll_interval_ms=2**31 - 1,
        )
        async with aiohttp.ClientSession() as self._session:
            try:
                with self._settings.connection.explaining_errors():
                    await self._subscribe()
                    await self._watch()
            finally:
                await self.on_partitions_revoked(())
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._consumer.stop(), _GRACE_SECONDS)

    async def on_partitions_assigned(self, assigned: Any) -> None:
        self._revoked = asyncio.Event()
        self._tasks = [asyncio.create_task(self._serve(partition)) for partition in assigned]
        log.info("assigned", extra={**self._named, "partitions": sorted(p.partition for p in assigned)})

    async def on_partitions_revoked(self, revoked: Any) -> None:
        """Lets a delivery that is under way end and be committed, so that the next owner does not repeat it."""
        self._revoked.set()
        if self._tasks:
            for task in (await asyncio.wait(self._tasks, timeout=_GRACE_SECONDS))[1]:
                task.cancel()

    async def _subscribe(self) -> None:
        await self._consumer.start()
        if self._topic not in await self._consumer.topics():
            raise KafkaUnavailable(f"there is no topic {self._topic} that we may use: `phigate worker` creates it")
        self._consumer.subscribe([self._topic], listener=self)

    async def _watch(self) -> None:
        """aiokafka reports that the group refused us only to a reader, and without partitions there is none."""
        while not (await asyncio.wait([self._failure], timeout=_POLL_MS / 1000))[0]:
            await self._consumer.getmany(TopicPartition(self._topic, -1))
        await self._failure

    async def _serve(self, partition: TopicPartition) -> None:
        try:
            source = _PartitionSource(self._consumer, partition)
            await Delivery(source, self._webhook, self._settings, self._session, self._revoked).run()
        except (CommitFailedError, IllegalStateError):
            # The group is rebalancing, and the next owner starts from the last commit.
            pass
        except Exception as error:
            if not self._failure.done():
                self._failure.set_exception(error)


class _PartitionSource:
    """One partition of the alerts topic. Its bookmark is the group's offset, with a note."""

    def __init__(self, consumer: Consumer, partition: TopicPartition) -> None:
        self._consumer = consumer
        self._partition = partition

    async def bookmark(self, since: float) -> Bookmark:
        consumer, partition = self._consumer, self._partition
        end = (await consumer.end_offsets([partition]))[partition]
        # The consumer's own `committed` drops the note.
        committed = (await consumer._coordinator.fetch_committed_offsets([partition])).get(partition)
        if committed is not None and 0 <= committed.offset <= end:
            return Bookmark.from_commit(*committed)
        first = (await consumer.offsets_for_times({partition: int(since * 1000)}))[partition]
        return Bookmark.from_commit(first.offset if first else end, "")

    async def commit(self, bookmark: Bookmark) -> None:
        await self._consumer.commit({self._partition: OffsetAndMetadata(bookmark.offset, bookmark.note)})

    def seek(self, offset: int) -> None:
        self._consumer.seek(self._partition, offset)

    async def position(self) -> int:
        return int(await self._consumer.position(self._partition))

    async def fetch(self) -> list[AlertRecord]:
        records = (await self._consumer.getmany(self._partition, timeout_ms=_POLL_MS)).get(self._partition, ())
        return [AlertRecord(record.value or b"", record.timestamp / 1000, record.offset) for record in records]

    async def at_end(self) -> bool:
        end = self._consumer.highwater(self._partition)
        return end is not None and await self.position() >= end
