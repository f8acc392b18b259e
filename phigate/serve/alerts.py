"""The alerts in the gate's log, for delivery to a webhook."""

import asyncio

from phigate.alerts import Webhook
from phigate.alerts.delivery import AlertRecord
from phigate.alerts.progress import Bookmark
from phigate.serve.folder import GateFolder
from phigate.serve.log import LogFile

_POLL_SECONDS = 0.25


class LoggedAlerts:
    """An AlertSource. The webhook's bookmark is a note in the log."""

    def __init__(self, folder: GateFolder, webhook: Webhook) -> None:
        self._folder = folder
        self._note = f"webhook/{webhook.fingerprint}"
        self._position = 0

    async def bookmark(self, since: float) -> Bookmark:
        def find(log: LogFile) -> Bookmark:
            if stored := log.note(self._note):
                return Bookmark(*stored)
            first = next((offset for *_, offset in log.alerts(0, since)), log.end)
            return Bookmark(first, first)

        return await self._folder.with_log(find)

    async def commit(self, bookmark: Bookmark) -> None:
        await self._folder.with_log(lambda log: log.commit(notes={self._note: list(bookmark)}))

    def seek(self, offset: int) -> None:
        self._position = offset

    async def position(self) -> int:
        return self._position

    async def fetch(self) -> list[AlertRecord]:
        if not (records := await self._folder.with_log(self._read)):
            await asyncio.sleep(_POLL_SECONDS)
        return records

    async def at_end(self) -> bool:
        return not await self._folder.with_log(lambda log: log.alerts(self._position))

    def _read(self, log: LogFile) -> list[AlertRecord]:
        records = [AlertRecord(*row) for row in log.alerts(self._position)]
        self._position = records[-1].offset + 1 if records else log.end
        return records
