"""Asks every partition what is halted, and so learns which partitions do not answer."""

import asyncio
import contextlib
import math
import time

from pydantic import TypeAdapter

from phigate.models.errors import PhigateError
from phigate.models.events import EVERY_WORLD
from phigate.models.views import HaltView
from phigate.web.backend import Backend

# All open pages share one round of questions, so that their number costs the workers nothing.
REUSE_SECONDS = 0.5
WAIT_SECONDS = 0.7
MISSING_SECONDS = 3.0
_HALTS = TypeAdapter(list[HaltView])


class Survey:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._halts: dict[int, list[HaltView]] = {}
        self._answered: dict[int, float] = {}
        self._asking: dict[int, asyncio.Task[None]] = {}
        self._round_began = -math.inf

    async def refresh(self) -> None:
        """Never waits long: a partition that is slow to answer is heard by a later call."""
        if time.monotonic() - self._round_began > REUSE_SECONDS:
            self._round_began = time.monotonic()
            for number in range(self._backend.partitions):
                if number not in self._asking:
                    self._asking[number] = asyncio.create_task(self._ask(number))
        if self._asking:
            await asyncio.wait(self._asking.values(), timeout=WAIT_SECONDS)

    def expire(self) -> None:
        """Has the next `refresh` ask again."""
        self._round_began = -math.inf

    def missing(self) -> list[int]:
        recently = time.monotonic() - MISSING_SECONDS
        return [n for n in range(self._backend.partitions) if self._answered.get(n, -math.inf) < recently]

    def halts(self) -> list[HaltView]:
        """The widest first. A partition that does not answer keeps those that it last told of."""
        distinct = {(halt.world, halt.agent, halt.session): halt for halts in self._halts.values() for halt in halts}
        return sorted(
            distinct.values(),
            key=lambda halt: (bool(halt.agent or halt.session), halt.world != EVERY_WORLD, halt.since),
        )

    async def stop(self) -> None:
        asking = list(self._asking.values())
        for task in asking:
            task.cancel()
        await asyncio.gather(*asking, return_exceptions=True)

    async def _ask(self, number: int) -> None:
        try:
            with contextlib.suppress(PhigateError):
                self._halts[number] = _HALTS.validate_json(await self._backend.ask(number, "halts", {}))
                self._answered[number] = time.monotonic()
        finally:
            del self._asking[number]
