"""Sends a workload at a steady rate, and times each action from its sending until a consumer has its decision."""

import asyncio
import itertools
import json
import time

from aiokafka import TopicPartition

from benchmarks.faults.brokers import Bystander
from benchmarks.faults.workers import PARTITIONS
from phigate.streams.kafka import Topics
from phigate.streams.kafka.clients import Admin, Consumer, Producer

BURST_SECONDS = 0.25
PATIENCE_SECONDS = 600


class Traffic:
    """Use it with `async with`."""

    def __init__(self, connection, records, rate):
        self._connection = Bystander(connection.broker, connection.prefix)
        self._topics = Topics(connection.prefix)
        self._records, self._burst = records, max(1, round(rate * BURST_SECONDS))
        self._waiting = {}
        self._known = set()
        self._timings = []
        self.burst_sent = asyncio.Event()

    async def __aenter__(self):
        self._producer = Producer(self._connection, enable_idempotence=True, request_timeout_ms=PATIENCE_SECONDS * 1000)
        self._consumer = Consumer(self._connection, auto_offset_reset="earliest", check_crcs=False)
        await self._producer.start()
        await self._consumer.start()
        self._consumer.assign([TopicPartition(self._topics.decisions, number) for number in range(PARTITIONS)])
        self._sending, self._timing = map(asyncio.create_task, (self._send_forever(), self._time_forever()))
        return self

    async def __aexit__(self, *_):
        self._sending.cancel()
        self._timing.cancel()
        # With the brokers gone it would flush for ever, and hide the error that ended the run.
        await asyncio.wait(
            [asyncio.create_task(client.stop()) for client in (self._producer, self._consumer)], timeout=10
        )

    async def settle(self):
        """Waits until every action that has been sent has its decision."""
        now = time.monotonic()
        while self._waiting and (oldest := next(iter(self._waiting.items())))[1] <= now:
            for task in (self._sending, self._timing):
                if task.done() and not task.cancelled():
                    task.result()
            assert time.monotonic() - now < PATIENCE_SECONDS, f"no decision on {oldest[0]}"
            await asyncio.sleep(0.1)

    def take_timings(self):
        """When each action was sent and decided, for those decided since the last call."""
        timings, self._timings = self._timings, []
        return timings

    async def finish(self):
        """Stops sending, and waits until the workers have taken in all that they sent each other as well."""
        self._sending.cancel()
        await self._producer.flush()
        await self.settle()
        async with Admin(self._connection) as admin, asyncio.timeout(PATIENCE_SECONDS):
            for _ in range(2):
                marks = [await self._mark(number) for number in range(PARTITIONS)]
                while not await self._passed(admin, marks):  # noqa: ASYNC110
                    await asyncio.sleep(0.2)

    async def _send_forever(self):
        while True:
            for key, event in itertools.islice(self._records, self._burst):
                await self._producer.send(self._topics.events, json.dumps(event).encode(), key.encode())
                if event["type"] == "action" and (action := (event["world"], event["id"])) not in self._known:
                    self._known.add(action)
                    self._waiting[action] = time.monotonic()
            self.burst_sent.set()
            self.burst_sent.clear()
            await asyncio.sleep(BURST_SECONDS)

    async def _time_forever(self):
        async for record in self._consumer:
            decision = json.loads(record.value)
            if sent := self._waiting.pop((decision["world"], decision["action"]), None):
                self._timings.append((sent, time.monotonic()))

    async def _mark(self, number):
        return await self._producer.send_and_wait(self._topics.events, b'{"type":"mark"}', partition=number)

    async def _passed(self, admin, marks):
        committed = await admin.list_consumer_group_offsets(self._topics.group)
        return all(m.topic_partition in committed and committed[m.topic_partition].offset > m.offset for m in marks)
