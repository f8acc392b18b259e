"""The sources that the desk's routes draw on."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Collection, Hashable
from typing import Any, Self

import orjson
from cachetools import LRUCache, TTLCache

from phigate.models.errors import PhigateError
from phigate.models.events import EVERY_WORLD
from phigate.models.policy.model import Policy
from phigate.streams.kafka import partition_of
from phigate.web.desk.dossiers import Clearance, action_view
from phigate.web.desk.survey import Survey
from phigate.web.desk.views import ActionView, Coverage, PolicyView
from phigate.web.gateway import Gateway
from phigate.web.index import queries
from phigate.web.index.decisions import is_approvable
from phigate.web.index.handle import Index
from phigate.web.index.queries import Data
from phigate.web.index.writer import Bounds

ENGINE_SECONDS = 2.0
_LISTED_EFFECTS_SECONDS = 0.5
_POLICIES_KEPT = 128
_ENTRIES_KEPT = 256
_ENTRY_SECONDS = 10.0


class Desk:
    def __init__(self, gate: Gateway, bounds: Bounds) -> None:
        self.index = Index(gate.backend.log, gate.backend.folder / "index", bounds)
        self.survey = Survey(gate.backend)
        self._gate = gate
        self._policies: LRUCache[str, Policy] = LRUCache(_POLICIES_KEPT)
        self._entries: TTLCache[Hashable, ActionView] = TTLCache(_ENTRIES_KEPT, _ENTRY_SECONDS)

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

    async def effects(self, decision: Data, clearance: Clearance, seconds: float) -> list[Any] | None:
        """The effects that the policy gives a blocked action, as its worker works them out, if it does so in time."""
        policy = clearance.policies.get(decision["world"])
        effects: list[Any] | None = None
        if policy and is_approvable(decision) and (tool := policy.tool(decision["name"])) and tool.effects:
            with contextlib.suppress(TimeoutError, PhigateError):
                async with asyncio.timeout(seconds):
                    answer = await self._gate.read("effects", decision["world"], action=decision["action"])
                effects = orjson.loads(answer)
        return effects

    async def entries(self, waiting: list[Data], clearance: Clearance) -> list[ActionView]:
        """The queue's entries. Pages ask every second, and deciding shares this process, so each is kept a while."""

        async def entry(decision: Data) -> ActionView:
            policy = clearance.policies.get(decision["world"])
            key = (orjson.dumps(decision), clearance.is_operator, policy and policy.version)
            if (view := self._entries.get(key)) is None:
                effects = await self.effects(decision, clearance, _LISTED_EFFECTS_SECONDS)
                view = await self.index.query(action_view, decision, clearance, effects)
                # A proposal that is missing may be a moment behind its decision in the index.
                if view.proposal is not None or policy is None:
                    self._entries[key] = view
            return view

        return await asyncio.gather(*map(entry, waiting))
