"""Writes a default policy to every partition of the log, and finds out whether each one applied it."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

import orjson

from phigate.models.events import EVERY_WORLD, PolicyEvent, new_id
from phigate.models.policy.model import Policy
from phigate.models.signing import sign
from phigate.models.wire import encode_event
from phigate.streams.kafka import Topics, partition_of
from phigate.streams.kafka.sender import BROADCAST_HEADER
from phigate.streams.worker.internals.batches import build_batch
from phigate.streams.worker.internals.cluster import Cluster, Place

_CHANNEL = "policy"
_FETCH_BYTES = 1 << 20


class PolicyPush:
    """Each partition gets the policy under an id of its own, so that two copies of one receipt do not count twice."""

    def __init__(self, cluster: Cluster, topics: Topics, partitions: int, policy: Policy) -> None:
        self._cluster = cluster
        self._topics = topics
        self._policy = policy
        self._id = new_id()
        self._ids = [f"{self._id}-{number}" for number in range(partitions)]
        self._starts: dict[str, tuple[Place, int]] = {}
        self._answers: dict[str, str | None] = {}

    async def send(self, operator_key: str | None) -> None:
        for topic in (self._topics.coherence, self._topics.rejects):
            place = (topic, partition_of(EVERY_WORLD, await self._cluster.wait_for_topic(topic)))
            self._starts[topic] = (place, await self._cluster.end_offset(place, _CHANNEL))
        batches = {}
        for number, event_id in enumerate(self._ids):
            event = PolicyEvent(world=EVERY_WORLD, id=event_id, policy=self._policy, receipt=True)
            raw = encode_event(sign(event, operator_key) if operator_key else event)
            batches[self._topics.events, number] = build_batch([(EVERY_WORLD.encode(), raw)], header=BROADCAST_HEADER)
        await self._cluster.append(batches, _CHANNEL)

    async def refusals(self) -> list[str]:
        """Waits for every partition's answer, and returns the reason of each one that refused the policy."""
        tasks = [asyncio.create_task(self._read_receipts()), asyncio.create_task(self._read_rejects())]
        try:
            await next(asyncio.as_completed(tasks))
        finally:
            for task in tasks:
                task.cancel()
            for channel in (_CHANNEL, *self._starts):
                self._cluster.hang_up(channel)
        return [reason for reason in self._answers.values() if reason is not None]

    async def _read_receipts(self) -> None:
        async for update in self._mentions(self._topics.coherence):
            if self._is_last_answer(update.get("receipt"), None):
                return

    async def _read_rejects(self) -> None:
        async for reject in self._mentions(self._topics.rejects):
            if self._is_last_answer(reject.get("id"), reject["reason"]):
                return

    def _is_last_answer(self, event_id: str | None, refusal: str | None) -> bool:
        if event_id in self._ids:
            self._answers.setdefault(event_id, refusal)
        return len(self._answers) == len(self._ids)

    async def _mentions(self, topic: str) -> AsyncIterator[dict[str, Any]]:
        place, offset = self._starts[topic]
        while True:
            records, offset, _ = await self._cluster.fetch(place, offset, _FETCH_BYTES, topic, wait=True)
            for record in records:
                if record.value and self._id.encode() in record.value:
                    yield orjson.loads(record.value)
