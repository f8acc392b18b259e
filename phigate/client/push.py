"""Sends a policy to a running gate, and finds out what became of it."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Any

import orjson
from aiokafka import TopicPartition

from phigate.client.kafka_reader import Layout, Reader
from phigate.models.errors import PhigateError, PolicyError
from phigate.models.events import PolicyEvent
from phigate.models.wire import encode_event
from phigate.streams.kafka import Connection, EventSender, Topics
from phigate.streams.kafka.clients import Admin

# A worker publishes a reject just after the commit that moves its offset.
_REJECT_LAG_SECONDS = 1.0
_POLL_SECONDS = 0.1


async def push_policy(connection: Connection, event: PolicyEvent, wait: float) -> None:
    """Returns once the workers have applied it; with a `wait` of 0, once Kafka has it.

    Raises PolicyError if they refuse it, and PhigateError if they have not reached it in `wait` seconds.
    """
    async with EventSender(connection) as sender:
        if not wait:
            return await sender.send(event.world, encode_event(event))
        async with _rejects(connection) as rejects:
            with connection.explaining_errors():
                sent = await (await sender.enqueue(event.world, encode_event(event)))
            reached = _workers_pass(connection, sent if isinstance(sent, list) else [sent], wait)
            tasks = [asyncio.create_task(reached), asyncio.create_task(_raise_refusal(rejects, event.id))]
            try:
                await next(asyncio.as_completed(tasks))
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)


@contextlib.asynccontextmanager
async def _rejects(connection: Connection) -> AsyncIterator[Reader]:
    layout = await Layout.of(connection)
    async with Reader.open(connection, layout, layout.places("rejects", None)) as reader:
        yield reader


async def _raise_refusal(rejects: Reader, event_id: str) -> None:
    while True:
        for output in await rejects.fetch():
            if event_id.encode() in output.body and (reject := orjson.loads(output.body))["id"] == event_id:
                raise PolicyError(f"the gate refused the policy, and keeps its old one: {reject['reason']}")


async def _workers_pass(connection: Connection, records: list[Any], wait: float) -> None:
    """Waits until the workers' group has moved past each of the records."""
    group = Topics(connection.prefix).group
    ahead = {TopicPartition(record.topic, record.partition): record.offset for record in records}
    admin = Admin(connection)
    try:
        async with asyncio.timeout(wait):
            with connection.explaining_errors():
                await admin.start()
                while ahead:
                    await asyncio.sleep(_POLL_SECONDS)
                    done = await admin.list_consumer_group_offsets(group, partitions=list(ahead))
                    ahead = {place: offset for place, offset in ahead.items() if done[place].offset <= offset}
    except (TimeoutError, PhigateError) as error:
        cause = str(error) or f"the workers have not reached it in {wait:g} s"
        raise PhigateError(f"the policy is in the log, but is not confirmed: {cause}") from None
    finally:
        await admin.close()
    await asyncio.sleep(_REJECT_LAG_SECONDS)
