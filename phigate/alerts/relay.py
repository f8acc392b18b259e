"""Reads the alerts topic for one webhook, in a consumer group of its own, so that a dead receiver holds up no other."""

import asyncio
import logging
import random
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import aiohttp
from aiokafka import ConsumerRebalanceListener, ConsumerRecord, OffsetAndMetadata, TopicPartition
from aiokafka.errors import CommitFailedError, IllegalStateError
from pydantic import ValidationError

from phigate.alerts.progress import Bookmark, Progress
from phigate.alerts.webhook import Webhook
from phigate.models.messages import Alert
from phigate.streams.kafka import Connection, KafkaUnavailable, Topics
from phigate.streams.kafka.clients import Consumer

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS = 0.5
LONGEST_RETRY_SECONDS = 30.0
LONGEST_RETRY_AFTER_SECONDS = 600.0
_POLL_MS = 250
_GRACE_SECONDS = 5.0


@dataclass(frozen=True)
class RelaySettings:
    """In seconds: how long a recovery must last, how far back a new webhook starts, how long an alert is tried."""

    connection: Connection
    settle: float = 300.0
    backlog: float = 3600.0
    give_up_after: float | None = None
    desk: str | None = None
    """The address at which people open the desk. With it, each alert links to its page there."""


class _Revoked(Exception):
    """The partition is going to another process, or this one is stopping."""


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
            await self._follow(partition)
        except (_Revoked, CommitFailedError, IllegalStateError):
            # The group is rebalancing, and the next owner starts from the last commit.
            pass
        except Exception as error:
            if not self._failure.done():
                self._failure.set_exception(error)

    async def _follow(self, partition: TopicPartition) -> None:
        progress = await self._recall(partition)
        await self._commit(partition, progress.bookmark)
        while True:
            records = await self._fetch(partition)
            for record in records:
                if owed := progress.take(*_read(record)):
                    await self._deliver(owed)
                    await self._commit(partition, progress.bookmark)
            if records:
                await self._commit(partition, progress.bookmark)
            elif await self._at_end(partition) and (owed := progress.settle(time.time())):
                await self._deliver(owed)
                await self._commit(partition, progress.bookmark)

    async def _recall(self, partition: TopicPartition) -> Progress:
        bookmark = await self._bookmark(partition)
        progress = Progress(bookmark, self._settings.settle)
        self._consumer.seek(partition, bookmark.start)
        while await self._consumer.position(partition) < bookmark.offset:
            for record in await self._fetch(partition):
                if record.offset < bookmark.offset:
                    progress.recall(*_read(record))
        self._consumer.seek(partition, bookmark.offset)
        progress.resume()
        return progress

    async def _bookmark(self, partition: TopicPartition) -> Bookmark:
        end = (await self._consumer.end_offsets([partition]))[partition]
        # The consumer's own `committed` drops the note.
        committed = (await self._consumer._coordinator.fetch_committed_offsets([partition])).get(partition)
        if committed is not None and 0 <= committed.offset <= end:
            return Bookmark.from_commit(*committed)
        since = max(0, int((time.time() - self._settings.backlog) * 1000))
        first = (await self._consumer.offsets_for_times({partition: since}))[partition]
        return Bookmark.from_commit(first.offset if first else end, "")

    async def _at_end(self, partition: TopicPartition) -> bool:
        """A recovery has not lasted if a relapse is still unread."""
        end = self._consumer.highwater(partition)
        return end is not None and bool(await self._consumer.position(partition) >= end)

    async def _fetch(self, partition: TopicPartition) -> list[ConsumerRecord]:
        if self._revoked.is_set():
            raise _Revoked
        return list((await self._consumer.getmany(partition, timeout_ms=_POLL_MS)).get(partition, ()))

    async def _commit(self, partition: TopicPartition, bookmark: Bookmark) -> None:
        await self._consumer.commit({partition: OffsetAndMetadata(bookmark.offset, bookmark.note)})

    async def _deliver(self, alerts: list[Alert]) -> None:
        for alert in alerts:
            await self._insist(alert)

    async def _insist(self, alert: Alert) -> None:
        """Even a 4xx answer is retried: a wrong secret or a deleted channel can be put right, and no alert is lost."""
        named, began, pause = {**self._named, "alert": alert.id}, time.monotonic(), FIRST_RETRY_SECONDS
        while not self._revoked.is_set():
            if (failure := await self._webhook.post(self._session, alert, self._settings.desk)) is None:
                log.info("delivered", extra=named)
                return
            if (limit := self._settings.give_up_after) is not None and time.monotonic() - began >= limit:
                log.error("gave up on an alert", extra={**named, "error": failure.cause, "text": alert.message})
                return
            wait = max(pause * random.uniform(0.5, 1), min(failure.retry_after, LONGEST_RETRY_AFTER_SECONDS))
            log.warning("delivery failed", extra={**named, "error": failure.cause, "retry_seconds": round(wait, 1)})
            with suppress(TimeoutError):
                await asyncio.wait_for(self._revoked.wait(), wait)
            pause = min(2 * pause, LONGEST_RETRY_SECONDS)
        raise _Revoked


def _read(record: ConsumerRecord) -> tuple[Alert | None, float, int]:
    try:
        alert = Alert.model_validate_json(record.value or b"")
    except ValidationError:
        log.error("skipped a record that is no alert", extra={"partition": record.partition, "offset": record.offset})
        alert = None
    return alert, min(record.timestamp / 1000, time.time()), record.offset
