"""Delivers one ordered log of alerts to one webhook: a partition of the topic, or the log of `phigate serve`."""

import asyncio
import logging
import random
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import aiohttp
from pydantic import ValidationError

from phigate.alerts.progress import Bookmark, Progress
from phigate.alerts.webhook import Webhook
from phigate.models.messages import Alert

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS = 0.5
LONGEST_RETRY_SECONDS = 30.0
LONGEST_RETRY_AFTER_SECONDS = 600.0


@dataclass(frozen=True, kw_only=True)
class DeliverySettings:
    """In seconds: how long a recovery must last, how far back a new webhook starts, how long an alert is tried."""

    settle: float = 300.0
    backlog: float = 3600.0
    give_up_after: float | None = None
    desk: str | None = None
    """The address at which people open the desk. With it, each alert links to its page there."""


class AlertRecord(NamedTuple):
    body: bytes
    at: float
    offset: int


class AlertSource(Protocol):
    """A log of alerts, with a place in it for reading and a bookmark that outlasts the process."""

    async def bookmark(self, since: float) -> Bookmark:
        """The last one that was committed, or else one at the first record since this time."""

    async def commit(self, bookmark: Bookmark) -> None: ...

    def seek(self, offset: int) -> None: ...

    async def position(self) -> int:
        """The offset of the next record to read."""

    async def fetch(self) -> list[AlertRecord]:
        """The next records, or none after a short wait."""

    async def at_end(self) -> bool:
        """Whether every record is read. A recovery has not lasted if a relapse is still unread."""


class _Stopped(Exception):
    pass


class Delivery:
    """Once `stop` is set, it ends as soon as the alert that is under way is delivered and committed."""

    def __init__(
        self,
        source: AlertSource,
        webhook: Webhook,
        settings: DeliverySettings,
        session: aiohttp.ClientSession,
        stop: asyncio.Event,
    ) -> None:
        self._source = source
        self._webhook = webhook
        self._settings = settings
        self._session = session
        self._stop = stop

    async def run(self) -> None:
        with suppress(_Stopped):
            progress, source = await self._recall(), self._source
            await source.commit(progress.bookmark)
            while True:
                records = await self._fetch()
                for record in records:
                    await self._deliver(progress.take(*_read(record)), progress)
                if records:
                    await source.commit(progress.bookmark)
                elif await source.at_end():
                    await self._deliver(progress.settle(time.time()), progress)

    async def _recall(self) -> Progress:
        bookmark = await self._source.bookmark(max(0, time.time() - self._settings.backlog))
        progress = Progress(bookmark, self._settings.settle)
        self._source.seek(bookmark.start)
        while await self._source.position() < bookmark.offset:
            for record in await self._fetch():
                if record.offset < bookmark.offset:
                    progress.recall(*_read(record))
        self._source.seek(bookmark.offset)
        progress.resume()
        return progress

    async def _fetch(self) -> list[AlertRecord]:
        if self._stop.is_set():
            raise _Stopped
        return await self._source.fetch()

    async def _deliver(self, owed: list[Alert], progress: Progress) -> None:
        for alert in owed:
            await self._insist(alert)
        if owed:
            await self._source.commit(progress.bookmark)

    async def _insist(self, alert: Alert) -> None:
        """Even a 4xx answer is retried: a wrong secret or a deleted channel can be put right, and no alert is lost."""
        named = {"host": self._webhook.host, "webhook": self._webhook.fingerprint, "alert": alert.id}
        began, pause = time.monotonic(), FIRST_RETRY_SECONDS
        while not self._stop.is_set():
            if (failure := await self._webhook.post(self._session, alert, self._settings.desk)) is None:
                log.info("delivered", extra=named)
                return
            if (limit := self._settings.give_up_after) is not None and time.monotonic() - began >= limit:
                log.error("gave up on an alert", extra={**named, "error": failure.cause, "text": alert.message})
                return
            wait = max(pause * random.uniform(0.5, 1), min(failure.retry_after, LONGEST_RETRY_AFTER_SECONDS))
            log.warning("delivery failed", extra={**named, "error": failure.cause, "retry_seconds": round(wait, 1)})
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stop.wait(), wait)
            pause = min(2 * pause, LONGEST_RETRY_SECONDS)
        raise _Stopped


def _read(record: AlertRecord) -> tuple[Alert | None, float, int]:
    try:
        alert = Alert.model_validate_json(record.body)
    except ValidationError:
        log.error("skipped a record that is no alert", extra={"offset": record.offset})
        alert = None
    return alert, min(record.at, time.time()), record.offset
