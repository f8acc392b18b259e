"""The gate as the routes see it: events go to the log, and decisions come back from their topic.

Nothing here decides. A decision is read from the decisions topic, or from its worker after a commit, so an allow is
never shown before its effects are durable.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from http import HTTPStatus
from typing import Any

import orjson

from phigate.models.events import EVERY_WORLD, Verdict
from phigate.models.wire import digest
from phigate.streams.kafka import partition_of
from phigate.web.admission import Admitted
from phigate.web.backend import Backend
from phigate.web.refusal import Refusal

LOG_SECONDS = 10.0


class Gateway:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend

    async def read(self, reading: str, world: str, **options: Any) -> bytes:
        """One of `READINGS`, as JSON. Raises Refusal."""
        partition = partition_of(world, self.backend.partitions)
        return await self.backend.ask(partition, reading, {"world": world, **options})

    async def worlds(self, **filters: Any) -> list[str]:
        asked = [self.backend.ask(number, "worlds", filters) for number in range(self.backend.partitions)]
        return sorted(world for answer in await asyncio.gather(*asked) for world in orjson.loads(answer))

    async def decide(self, action: Admitted, seconds: float) -> bytes:
        """The decision on this very action: one with its id and other content has another digest."""
        world, action_id, expected = action.event.world, action.event.id, digest(action.event)
        late = f"no decision in {seconds:g} s, so do not act: send the same action again, or report it as failed"
        async with (
            within(seconds, HTTPStatus.GATEWAY_TIMEOUT, late),
            self.backend.follow(["decisions"], [world], action_id) as decisions,
        ):
            await self.backend.send([action])
            while True:
                body = (await decisions.next()).body
                if orjson.loads(body)["digest"] == expected:
                    return body

    async def carry_out(self, control: Admitted, seconds: float) -> dict[str, Any] | None:
        """Returns once an event that asks for a receipt is applied: for a verdict, with its action's decision."""
        event = control.event
        receipts = self.backend.partitions if event.world == EVERY_WORLD else 1
        late = f"no result in {seconds:g} s, so it is not known yet whether this {event.type} will be applied"
        async with within(seconds, HTTPStatus.GATEWAY_TIMEOUT, late):
            async with self.backend.follow(["coherence", "rejects"], [event.world]) as messages:
                await self.backend.send([control])
                while receipts:
                    topic, world, body = await messages.next()
                    if world != event.world:
                        continue
                    message = orjson.loads(body)
                    if topic == "rejects" and message.get("id") == event.id:
                        raise Refusal(HTTPStatus.CONFLICT, message["reason"])
                    receipts -= message.get("receipt") == event.id
            return await self.decision(event.world, event.action) if isinstance(event, Verdict) else None

    async def decision(self, world: str, action: str) -> dict[str, Any] | None:
        found: dict[str, Any] | None = orjson.loads(await self.read("decision", world, action=action))
        return found

    async def revision(self, world: str, action: str, after: int, seconds: float) -> dict[str, Any] | None:
        """The action's decision once its revision is above `after`, or as it stands when the time is up."""
        async with contextlib.AsyncExitStack() as following:
            async with log_in_time():
                decisions = await following.enter_async_context(self.backend.follow(["decisions"], [world], action))
            until = asyncio.get_running_loop().time() + seconds
            while (latest := await self.decision(world, action)) is None or latest["revision"] <= after:
                try:
                    async with asyncio.timeout_at(until):
                        await decisions.next()
                except TimeoutError:
                    break
        return latest


@contextlib.asynccontextmanager
async def within(seconds: float, status: HTTPStatus, message: str) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise Refusal(status, message) from None


def log_in_time() -> contextlib.AbstractAsyncContextManager[None]:
    message = f"the gate's log did not answer in {LOG_SECONDS:g} s; it is safe to send the same request again"
    return within(LOG_SECONDS, HTTPStatus.SERVICE_UNAVAILABLE, message)
