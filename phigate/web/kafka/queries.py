"""Reads a world from whichever worker owns it.

A question for another worker goes over the `queries` topic, so workers need no address of each other and no token
leaves the one that was asked. Every worker follows the questions; only one that has asked follows the answers.
"""

import asyncio
import contextlib
import logging
import uuid
from http import HTTPStatus
from typing import Any

import orjson

from phigate.models.events import EVERY_WORLD
from phigate.streams.kafka import Topics
from phigate.streams.worker import NotOwner, Worker
from phigate.streams.worker.internals.batches import build_batch
from phigate.streams.worker.internals.cluster import Cluster, Place
from phigate.web.kafka.feeds import Feeds
from phigate.web.readings import READINGS
from phigate.web.refusal import Refusal

log = logging.getLogger(__name__)

ANSWER_SECONDS = 10.0
ASK_AGAIN_SECONDS = 2.0


class Questions:
    """Asks the workers. An operator's command needs no more than this."""

    def __init__(self, cluster: Cluster, feeds: Feeds, topics: Topics) -> None:
        self._cluster = cluster
        self._feeds = feeds
        self._questions: Place = (topics.queries, 0)
        self._answers: Place = (topics.queries, 1)

    async def ask(self, question: dict[str, Any]) -> bytes:
        """One of `READINGS`, as JSON. All that it shows is committed. Raises Refusal."""
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                answer = await self._answer(question) or await self._ask_others(question)
        except TimeoutError:
            message = f"no worker answered for partition {question['partition']}; it may be recovering, so try again"
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, message) from None
        status, _, body = answer.partition(b" ")
        if int(status) != HTTPStatus.OK:
            raise Refusal(HTTPStatus(int(status)), body.decode())
        return body

    async def _ask_others(self, question: dict[str, Any]) -> bytes:
        """Asks until someone answers: in a rebalance the partition has no owner, and may come to this worker."""
        key = uuid.uuid4().hex
        async with self._feeds.follow_partition(self._answers, key) as answers:
            while True:
                await self._write(self._questions, key, orjson.dumps(question))
                with contextlib.suppress(TimeoutError):
                    return (await asyncio.wait_for(answers.next(), ASK_AGAIN_SECONDS)).body

    async def _answer(self, question: dict[str, Any]) -> bytes | None:
        """A status, a space and a body; or None if the partition is not here."""
        return None

    async def _write(self, place: Place, key: str, value: bytes) -> None:
        await self._cluster.append({place: build_batch([(key.encode(), value)])}, "queries")


class Queries(Questions):
    """A worker also answers for its own partitions."""

    def __init__(self, worker: Worker, cluster: Cluster, feeds: Feeds) -> None:
        super().__init__(cluster, feeds, Topics(worker.settings.connection.prefix))
        self._worker = worker

    async def answer_forever(self) -> None:
        async with asyncio.TaskGroup() as replies:
            while True:
                try:
                    async with self._feeds.follow_partition(self._questions, EVERY_WORLD) as questions:
                        while True:
                            _, key, question = await questions.next()
                            replies.create_task(self._reply(key, question))
                except Refusal as error:
                    log.warning("cannot follow the other workers' questions", extra={"error": str(error)})
                    await asyncio.sleep(ASK_AGAIN_SECONDS)

    async def _reply(self, key: str, question: bytes) -> None:
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                if answer := await self._answer(orjson.loads(question)):
                    await self._write(self._answers, key, answer)
        except Exception as error:
            log.warning("cannot answer another worker", extra={"error": repr(error)})

    async def _answer(self, question: dict[str, Any]) -> bytes | None:
        reading, arguments = READINGS[question["reading"]], question["arguments"]
        try:
            body = await self._worker.read(question["partition"], lambda engine: reading(engine, **arguments))
        except NotOwner:
            return None
        except Refusal as refusal:
            return f"{refusal.status:d} {refusal}".encode()
        return b"200 " + body
