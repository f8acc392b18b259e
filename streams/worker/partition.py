"""One partition on this worker, in the role that the group gives it: active, standby or none."""

import asyncio
import contextlib
import logging
import time
from typing import Literal

from phigate.scoring.state.store import DamagedStore
from phigate.streams.worker.context import Context
from phigate.streams.worker.internals.cluster import Fenced
from phigate.streams.worker.recovery import recover
from phigate.streams.worker.replica import Replica
from phigate.streams.worker.task import ActiveTask

log = logging.getLogger(__name__)

Role = Literal["active", "standby"] | None

# Time for a heartbeat to tell a fenced worker that the group has moved on, so that it does not fence the new owner.
FENCED_PAUSE_SECONDS = 2.0
WIND_DOWN_SECONDS = 10.0
# The tables of a partition that has gone elsewhere are kept this long, in case it comes back.
KEEP_TABLES_SECONDS = 3600.0
# A disk that damages the rebuilt tables this soon is not worth another try.
_REBUILD_SECONDS = 600.0
_GIVE_WAY_SECONDS = 5.0


class Partition:
    def __init__(self, context: Context, number: int) -> None:
        self._context = context
        self._number = number
        self._role_changed = asyncio.Event()
        self._stopping = False
        self._damaged_at: float | None = None
        self.role: Role = None
        self.replica = Replica(
            context.cluster, context.topics, context.app.tables, number, context.operator_key, context.snapshot(number)
        )
        self.task: ActiveTask | None = None
        """None unless it is active and has recovered."""
        self.position: int | None = None
        """How far its last task had committed when it ended."""
        self.running = asyncio.create_task(self._run())

    def assume(self, role: Role) -> None:
        if role != self.role:
            self.role = role
            (self._context.taking_over.add if role == "active" else self._context.taking_over.discard)(self._number)
            self._role_changed.set()

    async def stop(self) -> None:
        """Commits and publishes what it has stepped. Its tables stay open, since closing them takes a while."""
        self._stopping = True
        self._role_changed.set()
        await asyncio.wait([self.running])

    async def _run(self) -> None:
        while not self._stopping:
            self._role_changed.clear()
            role = self.role
            try:
                await self._play(role)
            except Fenced:
                self._context.counters["fenced"] += 1
                level = logging.INFO if self._role_changed.is_set() else logging.WARNING
                log.log(level, "fenced by another worker", extra={"partition": self._number})
                await self._wait_for_the_group()
            except DamagedStore as damage:
                self._rebuild(damage)
            if role == "active" and (self._stopping or self.role != "active"):
                log.info("released a partition", extra={"partition": self._number})

    async def _play(self, role: Role) -> None:
        """Returns when the role changes."""
        jobs = {"active": self._decide, "standby": self._follow, None: self._rest}
        job, changed = asyncio.create_task(jobs[role]()), asyncio.create_task(self._role_changed.wait())
        try:
            await asyncio.wait([job, changed], return_when=asyncio.FIRST_COMPLETED)
            if self.task is not None:
                await asyncio.wait([job], timeout=WIND_DOWN_SECONDS)
        finally:
            changed.cancel()
            job.cancel()
            await asyncio.wait([job])
            self.task = None
            for channel in ("read", "commit", "publish", "follow"):
                self._context.cluster.hang_up((channel, self._number))
        if not job.cancelled():
            job.result()

    async def _decide(self) -> None:
        context, replica, started = self._context, self.replica, time.monotonic()
        await replica.open()
        task = ActiveTask(context, self._number, await recover(context, self._number, replica))
        if task.engine.policy_version is None and (policy := await context.shared_settings.file_policy()):
            task.seed(policy)
        self.task = task
        context.taking_over.discard(self._number)
        context.counters["recoveries"] += 1
        facts = {"partition": self._number, "records": replica.records_read}
        log.info("took a partition", extra={**facts, "seconds": round(time.monotonic() - started, 2)})
        await task.run(self._role_changed)
        replica.engine, self.position = task.engine, task.checkpoint.first_unapplied

    async def _follow(self) -> None:
        await self._give_way()
        await self.replica.open()
        await self.replica.follow()

    async def _rest(self) -> None:
        await self._give_way()
        self.replica.close()
        await asyncio.sleep(KEEP_TABLES_SECONDS)
        self.replica.erase()
        await self._role_changed.wait()

    async def _give_way(self) -> None:
        """RocksDB holds the interpreter's lock while it opens or closes, so takeovers go first."""
        deadline = time.monotonic() + _GIVE_WAY_SECONDS
        while self._context.taking_over and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.05)

    def _rebuild(self, damage: DamagedStore) -> None:
        if self._damaged_at is not None and time.monotonic() - self._damaged_at < _REBUILD_SECONDS:
            raise damage
        self._damaged_at = time.monotonic()
        self._context.counters["damaged_tables"] += 1
        log.warning("rebuilding the tables", extra={"partition": self._number, "reason": str(damage)})
        self.replica.erase()

    async def _wait_for_the_group(self) -> None:
        while True:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._role_changed.wait(), FENCED_PAUSE_SECONDS)
            if self._role_changed.is_set() or not self._context.app.rebalancing:
                return
