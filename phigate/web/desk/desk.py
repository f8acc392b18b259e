"""The sources that the desk's routes draw on."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Collection
from typing import Any, Self

import orjson
from cachetools import LRUCache

from phigate.models.errors import PhigateError
from phigate.models.events import EVERY_WORLD
from phigate.models.policy.model import Policy
from phigate.streams.kafka import partition_of
from phigate.web.desk.survey import Survey
from phigate.web.desk.views import Coverage, PolicyView
from phigate.web.gateway import Gateway
from phigate.web.index import queries
from phigate.web.index.decisions import is_approvable
from phigate.web.index.handle import Index
from phigate.web.index.queries import Data
from phigate.web.index.writer import Bounds

ENGINE_SECONDS = 2.0
LISTED_EFFECTS_SECONDS = 0.5
_POLICIES_KEPT = 128
_EFFECTS_BYTES = 16 << 20


class Desk:
    def __init__(self, gate: Gateway, bounds: Bounds) -> None:
        self.index = Index(gate.backend.log, gate.backend.folder / "index", bounds)
        self.survey = Survey(gate.backend)
        self._gate = gate
        self._policies: LRUCache[str, Policy] = LRUCache(_POLICIES_KEPT)
        self._effects: LRUCache[tuple[Any, ...], bytes] = LRUCache(_EFFECTS_BYTES, lambda body: len(body) + 1000)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[Self]:
        async with self.index.running():
            try:
                yield self
            finally:
                await self.survey.stop()

    async def cover(self, worlds: Collection[str]) -> Coverage:
        """Brings the index and the survey up to date, as far as that is quick, and says how far they got."""
        await asyncio.gather(self.index.catch_up(), self.survey.refresh())
        partitions, missing = self._gate.backend.partitions, self.survey.missing()
        if EVERY_WORLD not in worlds:
            missing = sorted({partition_of(world, partitions) for world in worlds}.intersection(missing))
        as_of, oldest = self.index.as_of, await self.index.query(queries.oldest)
        return Coverage.model_validate(
            {"now": time.time(), "as_of": as_of, "oldest": oldest, "missing": missing, "partitions": partitions}
        )

    async def policies(self, worlds: Collection[str]) -> dict[str, Policy]:
        """The policy in force in each world, which says what to redact. One that cannot be read now is left out."""
        is_current = time.time() - (self.index.as_of or 0) < ENGINE_SECONDS
        versions = await self.index.query(queries.policy_versions, worlds) if is_current else {}
        known = {world: self._policies[version] for world, version in versions.items() if version in self._policies}

        async def read(world: str) -> None:
            with contextlib.suppress(TimeoutError, PhigateError):
                async with asyncio.timeout(ENGINE_SECONDS):
                    view = PolicyView.model_validate_json(await self._gate.read("policy", world))
                if view.version not in self._policies:
                    self._policies[view.version] = Policy.model_validate(view.policy)
                known[world] = self._policies[view.version]

        await asyncio.gather(*map(read, set(worlds) - known.keys()))
        return known

    async def effects(self, decision: Data, policy: Policy | None, *, reuse: bool) -> list[Any] | None:
        """The effects that the policy gives a blocked action, as its worker works them out, if it does so in time."""
        tool = policy and is_approvable(decision) and policy.tool(decision["name"])
        if not policy or not tool or not tool.effects:
            return None
        key = (policy.version, decision["world"], decision["action"], decision["digest"], decision["revision"])
        if not reuse or key not in self._effects:
            self._effects.pop(key, None)
            with contextlib.suppress(TimeoutError, PhigateError):
                async with asyncio.timeout(LISTED_EFFECTS_SECONDS if reuse else ENGINE_SECONDS):
                    self._effects[key] = await self._gate.read("effects", decision["world"], action=decision["action"])
        effects: list[Any] | None = orjson.loads(self._effects.get(key, b"null"))
        return effects
