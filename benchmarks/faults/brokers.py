"""The faults that are done to a run's three brokers."""

import asyncio
import time
from contextlib import contextmanager

import psutil
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.types import Array, Boolean, Float64, Int16, Int32, Schema, String

from benchmarks.faults.full_disk import full_disk
from phigate.streams.kafka import Connection, Topics
from phigate.streams.kafka.clients import Admin
from tests.kafka_fixtures import wait_until

QUOTA_BYTES_PER_SECOND = 2048
QUOTA_SECONDS = 5
_STRING = String("utf-8")
_ENTITY = ("entity", Array(("type", _STRING), ("name", _STRING)))


class _QuotasAltered(Response):
    API_KEY, API_VERSION = 49, 0
    SCHEMA = Schema(("throttle_time_ms", Int32), ("entries", Array(("code", Int16), ("message", _STRING), _ENTITY)))


class _AlterQuotas0(RequestStruct):
    API_KEY, API_VERSION, RESPONSE_TYPE = 49, 0, _QuotasAltered
    _CHANGES = ("changes", Array(("key", _STRING), ("value", Float64), ("remove", Boolean)))
    SCHEMA = Schema(("entries", Array(_ENTITY, _CHANGES)), ("validate_only", Boolean))


class _AlterQuotas(Request[_AlterQuotas0]):
    """Kafka's AlterClientQuotas, which aiokafka lacks."""

    API_KEY = 49

    def __init__(self, client_id, rate):
        changes = [(key, rate or 0, rate is None) for key in ("consumer_byte_rate", "producer_byte_rate")]
        self._entries = [([("client-id", client_id)], changes)]

    def build(self, request_struct_class):
        return request_struct_class(self._entries, False)


class Bystander(Connection):
    """A connection under another client id, so that the workers' quota does not apply to it."""

    def client_options(self):
        return {**super().client_options(), "client_id": "bystander"}


class Brokers:
    """Each method for a fault returns when every replica is in sync again.

    `settle` waits until every action sent so far has its decision. It is called while a broker is still away.
    """

    def __init__(self, cluster, connection, random, settle):
        self._brokers = {broker.node: broker for broker in cluster.brokers}
        self._connection, self._random, self._settle = connection, random, settle
        self.moved_at = None
        """When Kafka last finished moving a lost broker's leaders, on the monotonic clock."""

    def kill_leader(self):
        (broker := self._leader()).kill()
        self._ride_out(broker, broker.start)

    def stop_leader(self):
        (broker := self._leader()).stop()
        self._ride_out(broker, broker.start)

    def freeze_leader(self):
        (broker := self._leader()).freeze()
        self._ride_out(broker, broker.thaw)

    def fill_leader_disk(self):
        """Kafka halts when its only log directory fails."""
        [java] = psutil.Process((broker := self._leader()).pid).children()
        with full_disk(java.pid):
            wait_until(lambda: not broker.running, "the broker with a full disk to halt")
        broker.kill()
        self._ride_out(broker, broker.start)

    def quota(self):
        with self.throttling():
            time.sleep(QUOTA_SECONDS)

    @contextmanager
    def throttling(self):
        self._set_quota(QUOTA_BYTES_PER_SECOND)
        try:
            yield
        finally:
            self._set_quota(None)

    def wait_until_whole(self):
        wait_until(lambda: all(len(p["isr"]) == len(self._brokers) for p in self._partitions()), "all replicas")

    def _ride_out(self, broker, bring_back):
        def moved():
            time.sleep(0.2)
            return all(p["leader"] >= 0 and broker.node not in p["isr"] for p in self._partitions(without=broker))

        try:
            wait_until(moved, "the leaders to move")
            self.moved_at = time.monotonic()
            self._settle()
        finally:
            bring_back()
        self.wait_until_whole()

    def _leader(self):
        changelog = self._partitions(topic=Topics(self._connection.prefix).changelog)
        return self._brokers[self._random.choice([p["leader"] for p in changelog if p["leader"] >= 0])]

    def _partitions(self, topic=None, without=None):
        # By way of one broker, since the admin client may otherwise ask the frozen one.
        broker = self._random.choice([broker for broker in self._brokers.values() if broker is not without])
        topics = self._ask(broker, lambda admin: admin.describe_topics(topic and [topic]))
        return [partition for topic in topics for partition in topic["partitions"]]

    def _set_quota(self, rate):
        request = _AlterQuotas(self._connection.client_options()["client_id"], rate)
        [(code, message, _)] = self._ask(self._brokers[1], lambda admin: admin._client.send(1, request)).entries
        assert code == 0, message

    def _ask(self, broker, question):
        async def ask():
            async with Admin(Bystander(broker.address)) as admin:
                return await question(admin)

        return asyncio.run(ask())
