"""A partition that the group has given to this worker: one tenure after another, until it is taken away."""

import asyncio
import contextlib
import logging
import time

from phigate.streams.worker.context import Context
from phigate.streams.worker.internals.cluster import Fenced
from phigate.streams.worker.recovery import recover
from phigate.streams.worker.sequencer import Faults, Unsound
from phigate.streams.worker.tenure import Tenure

log = logging.getLogger(__name__)

# Time for a heartbeat to tell a fenced worker that the group has moved on, so that it does not fence the new owner.
FENCED_PAUSE_SECONDS = 2.0
WIND_DOWN_SECONDS = 10.0


class Partition:
    def __init__(self, context: Context, number: int, after: "asyncio.Task[None] | None") -> None:
        """`after` is the end of an earlier spell of this partition in this worker."""
        self._context = context
        self._number = number
        self._faults = Faults()
        self._leave = asyncio.Event()
        self.tenure: Tenure | None = None
        """None while the partition recovers."""
        self.task = asyncio.create_task(self._run(after))

    async def release(self) -> Tenure | None:
        """Stops. Returns the tenure if all that it stepped is committed and published."""
        tenure = self.tenure
        self._leave.set()
        if tenure is not None:
            await asyncio.wait([self.task], timeout=WIND_DOWN_SECONDS)
        clean = self.task.done() and not self.task.exception() and self.tenure is not None
        self.task.cancel()
        await asyncio.wait([self.task])
        return tenure if clean else None

    async def _run(self, after: "asyncio.Task[None] | None") -> None:
        if after is not None:
            await asyncio.wait([after])
        while not self._leave.is_set():
            try:
                self.tenure = await self._take_over()
                await self.tenure.run(self._leave)
            except Fenced:
                self.tenure = None
                self._context.counters["fenced"] += 1
                level = logging.INFO if self._leave.is_set() else logging.WARNING
                log.log(level, "fenced by another worker", extra={"partition": self._number})
                await self._wait_for_the_group()
            except Unsound as failure:
                self.tenure = None
                self._context.counters["engine_failures"] += 1
                log.error("reloading", extra={"partition": self._number, "error": repr(failure.__cause__)})
            finally:
                for channel in ("read", "commit", "publish"):
                    self._context.cluster.hang_up((channel, self._number))

    async def _take_over(self) -> Tenure:
        started = time.monotonic()
        recovered = await recover(self._context, self._number)
        tenure = Tenure(self._context, self._number, recovered, self._faults)
        if tenure.engine.policy_version is None and (policy := await self._context.shared_settings.file_policy()):
            tenure.seed(policy)
        self._context.counters["recoveries"] += 1
        facts = {"partition": self._number, "records": recovered.changelog.records_read}
        log.info("took a partition", extra={**facts, "seconds": round(time.monotonic() - started, 2)})
        return tenure

    async def _wait_for_the_group(self) -> None:
        while True:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._leave.wait(), FENCED_PAUSE_SECONDS)
            if self._leave.is_set() or not self._context.app.rebalancing:
                return
