"""Reads and writes whole record batches, on aiokafka's connections and protocol classes.

aiokafka's producer cannot be told which records must share a batch, nor use a fenced epoch outside a transaction, and
the commit protocol rests on both. Every call here retries until Kafka gives a final answer.
"""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple, TypeVar

from aiokafka import TopicPartition, errors
from aiokafka.client import CoordinationType
from aiokafka.consumer.fetcher import READ_COMMITTED
from aiokafka.protocol.commit import OffsetFetchRequest
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.offset import OffsetRequest
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.protocol.transaction import InitProducerIdRequest

from phigate.models.errors import StateError
from phigate.streams.kafka import Connection, KafkaUnavailable, Topics
from phigate.streams.kafka.clients import ResilientClient
from phigate.streams.kafka.topics import OUTPUT_KINDS
from phigate.streams.worker.internals.batches import LOG_APPEND_TIME, Record, Writer, unpack
from phigate.streams.worker.internals.stalls import OpenTransaction, Stalls, Throttled, cause_of

T = TypeVar("T")
RETRY_SECONDS = 0.2
_TIMEOUT_MS = 15_000
_LONG_POLL_MS = 2_000
_METADATA_SECONDS = 1.0
# After a longer silence, such as a pause of this process, a topic may have been replaced unseen.
TRUST_METADATA_SECONDS = 3.0
_ALL_REPLICAS = -1
_EARLIEST, _LATEST = -2, -1
_NO_APPEND_TIME = -1
_PRODUCER_FENCED = 90
_FENCED = {
    errors.InvalidProducerEpoch.errno,
    errors.OutOfOrderSequenceNumber.errno,
    errors.DuplicateSequenceNumber.errno,
    errors.UnknownProducerId.errno,
    _PRODUCER_FENCED,
}
# FENCED_LEADER_EPOCH, UNKNOWN_LEADER_EPOCH, OFFSET_NOT_AVAILABLE and UNKNOWN_TOPIC_ID, which aiokafka does not know.
_LEADER_IS_CHANGING = {74, 75, 78, 100}

Place = tuple[str, int]
"""A topic and a partition."""


class Fetched(NamedTuple):
    records: list[Record]
    next_offset: int
    end_offset: int


class Fenced(Exception):
    """Another worker has taken the partition."""


class OutOfRange(Exception):
    """The partition does not hold the offset that was asked for."""


class PartitionGone(KafkaUnavailable):
    """An output topic has been created again with fewer partitions."""


def replaced_topic(topic: str) -> StateError:
    return StateError(
        f"the topic {topic} was deleted while this worker ran, so the stored state and the events no longer match: "
        "start a new gate with another --prefix"
    )


class Cluster:
    """A `channel` names a connection. A broker serves each one's requests in turn, so a long poll needs its own.

    A call on `events` or `changelog` raises StateError once that topic has been deleted and created again.
    """

    def __init__(self, connection: Connection, topics: Iterable[str]) -> None:
        self._connection = connection
        self._topics = list(topics)
        names = Topics(connection.prefix)
        self._irreplaceable = {names.events, names.changelog}.intersection(self._topics)
        self._outputs = set(map(names.name, OUTPUT_KINDS))
        self._first_ids: dict[str, str] = {}
        self._client = ResilientClient(
            connection, request_timeout_ms=_TIMEOUT_MS + 5_000, metadata_max_age_ms=_METADATA_SECONDS * 1000
        )
        self._clock_offsets: dict[Place, float] = {}
        self._muted_until: dict[tuple[int, Hashable], float] = {}
        self.stalls = Stalls()
        self.throttled_seconds = 0.0
        """The total time for which the brokers' quotas have held requests back."""

    async def start(self) -> None:
        with self._connection.explaining_errors():
            await self._client.bootstrap()
            await self._client.set_topics(self._topics)

    async def stop(self) -> None:
        await self._client.close()

    def hang_up(self, channel: Hashable) -> None:
        self._client.hang_up(channel)

    async def refresh(self) -> None:
        """Waits for new metadata."""

        async def attempt() -> None:
            if not await self._client.force_metadata_update():
                raise errors.KafkaConnectionError("no broker answers")

        await self._insist("metadata", attempt)

    def partition_count(self, topic: str) -> int:
        """As of the last few seconds; 0 if unknown."""
        return len(self._client.cluster.partitions_for_topic(topic) or ())

    def is_gone(self, place: Place) -> bool:
        """Whether the brokers list an output topic without this partition. A call on it raises PartitionGone."""
        topic, partition = place
        return topic in self._outputs and 0 < self.partition_count(topic) <= partition

    async def wait_for_topic(self, topic: str) -> int:
        """Its partition count, once the brokers list it."""

        async def attempt() -> int:
            if not (count := self.partition_count(topic)):
                raise errors.UnknownTopicOrPartitionError(topic)
            return count

        return await self._insist(topic, attempt)

    def topic_id(self, topic: str) -> str | None:
        """What tells a topic from an earlier one of its name. None if the brokers give no ids, or do not list it."""
        found = self._client.topic_ids.get(topic)
        if topic not in self._irreplaceable:
            return found
        if found is not None and self._first_ids.setdefault(topic, found) != found:
            raise replaced_topic(topic)
        return self._first_ids.get(topic)

    def now(self, place: Place) -> float:
        """The time on the clock that stamps this partition's events, as far as reads and writes have shown it."""
        return time.time() + self._clock_offsets.get(place, 0.0)

    @property
    def clock_skew(self) -> float:
        """How many seconds this machine's clock is ahead of a broker's, where they differ most."""
        return 0.0 - max(self._clock_offsets.values(), key=abs, default=0.0)

    async def claim(self, name: str, channel: Hashable) -> Writer:
        """A newer epoch than anyone who claimed `name` before."""

        async def attempt() -> Writer:
            node = await self._client.coordinator_lookup(CoordinationType.TRANSACTION, name)
            reply = await self._send(node, InitProducerIdRequest(name, _TIMEOUT_MS), channel)
            _check(reply.error_code, name)
            return Writer(reply.producer_id, reply.producer_epoch)

        return await self._insist(f"the transactional id {name}", attempt, internal_topic="transaction.state.log")

    async def wait_for_coordinator(self, group: str) -> None:
        """Returns once the group has one. A consumer would wait for that too, but in silence."""
        find = partial(self._client.coordinator_lookup, CoordinationType.GROUP, group)
        await self._insist(f"the group {group}", find, internal_topic="offsets.topic")

    async def group_offsets(self, group: str, topic: str, channel: Hashable) -> dict[int, int]:
        """The offsets that a consumer group has committed, by partition."""

        async def attempt() -> dict[int, int]:
            node = await self._client.coordinator_lookup(CoordinationType.GROUP, group)
            reply = await self._send(node, OffsetFetchRequest(group, None), channel)
            _check(reply.error_code, group)
            return {number: offset for number, offset, *_ in dict(reply.topics).get(topic, ())}

        return await self._insist(f"the group {group}", attempt, internal_topic="offsets.topic")

    async def append(self, batches: Mapping[Place, bytes], channel: Hashable) -> dict[Place, int]:
        """Writes one batch to each place, and returns their first offsets once every in-sync replica has them."""
        offsets: dict[Place, int] = {}

        async def attempt() -> dict[Place, int]:
            by_leader: dict[int, dict[str, list[tuple[int, bytes]]]] = defaultdict(lambda: defaultdict(list))
            for place, batch in batches.items():
                if place not in offsets:
                    by_leader[await self._leader(place)][place[0]].append((place[1], batch))
            sends = [self._produce(node, topics, channel, offsets) for node, topics in by_leader.items()]
            await (sends[0] if len(sends) == 1 else _all(sends))
            return offsets

        return await self._insist(", ".join({topic: None for topic, _ in batches}), attempt)

    async def fetch(
        self, place: Place, offset: int, max_bytes: int, channel: Hashable, *, wait: bool = False
    ) -> Fetched:
        """The committed records from `offset` on. With `wait`, it waits a while for some to arrive."""
        topic, partition = place
        wanted = [(topic, [(partition, offset, max_bytes)])]
        request = FetchRequest(_LONG_POLL_MS if wait else 0, 1, max_bytes, READ_COMMITTED, wanted)

        async def attempt() -> Fetched:
            reply = await self._send(await self._leader(place), request, channel)
            _check(getattr(reply, "error_code", 0), topic)
            if not reply.topics:
                raise Throttled
            _, code, written, end, *rest, batches = reply.topics[0][1][0]
            _check(code, topic)
            if wait and offset == end < written:
                raise OpenTransaction
            return Fetched(*unpack(batches, rest[1 if reply.API_VERSION > 4 else 0], offset), end)

        fetched = await self._insist(topic, attempt)
        if fetched.records and (last := fetched.records[-1]).timestamp_type == LOG_APPEND_TIME:
            self._correct_clock(place, last.timestamp / 1000 - time.time(), math.inf)
        return fetched

    async def first_offset(self, place: Place, channel: Hashable) -> int:
        return await self._offset(place, _EARLIEST, channel)

    async def end_offset(self, place: Place, channel: Hashable) -> int:
        return await self._offset(place, _LATEST, channel)

    async def _offset(self, place: Place, which: int, channel: Hashable) -> int:
        topic, partition = place
        request = OffsetRequest(-1, READ_COMMITTED, [(topic, [(partition, which)])])

        async def attempt() -> int:
            reply = await self._send(await self._leader(place), request, channel)
            _, code, _, offset, *_ = reply.topics[0][1][0]
            _check(code, topic)
            return int(offset)

        return await self._insist(topic, attempt)

    async def _produce(
        self, node: int, topics: Mapping[str, list[tuple[int, bytes]]], channel: Hashable, offsets: dict[Place, int]
    ) -> None:
        sent_at = time.time()
        reply = await self._send(node, ProduceRequest(None, _ALL_REPLICAS, _TIMEOUT_MS, list(topics.items())), channel)
        failures = []
        for topic, results in reply.topics:
            for partition, code, offset, appended_ms, *_ in results:
                if code:
                    failures.append((code, topic))
                    continue
                offsets[topic, partition] = offset
                if appended_ms != _NO_APPEND_TIME:
                    appended = appended_ms / 1000
                    self._correct_clock((topic, partition), appended - time.time(), appended - sent_at)
        for code, topic in failures:
            _check(code, topic)

    async def _send(self, node: int, request: Any, channel: Hashable) -> Any:
        """A broker enforces a quota by naming a pause in its reply, and ignoring that connection meanwhile."""
        if (until := self._muted_until.pop((node, channel), None)) is not None:
            await asyncio.sleep(until - time.monotonic())
        reply = await self._client.send(node, request, group=channel)
        if pause := getattr(reply, "throttle_time_ms", 0) / 1000:
            self._muted_until[node, channel] = time.monotonic() + pause
            self.throttled_seconds += pause
        return reply

    async def _leader(self, place: Place) -> int:
        if asyncio.get_running_loop().time() - self._client.refreshed_at > TRUST_METADATA_SECONDS:
            await self._client.force_metadata_update()
        self.topic_id(place[0])
        leader: int | None = self._client.cluster.leader_for_partition(TopicPartition(*place))
        if leader is None:
            if self.is_gone(place):
                raise PartitionGone(f"{place[0]} no longer has a partition {place[1]}")
            raise errors.UnknownTopicOrPartitionError(place[0])
        if leader < 0:
            raise errors.LeaderNotAvailableError(place[0])
        return leader

    def _correct_clock(self, place: Place, least: float, most: float) -> None:
        """A timestamp has shown that the broker's clock is ahead by at least `least` seconds, and at most `most`."""
        self._clock_offsets[place] = min(max(self._clock_offsets.get(place, 0.0), least), most)

    async def _insist(self, what: str, attempt: Callable[[], Awaitable[T]], internal_topic: str = "") -> T:
        with self.stalls.waiting_for(what) as wait:
            while True:
                try:
                    return await attempt()
                except errors.KafkaError as error:
                    wait.cause = cause_of(error, what, internal_topic)
                await asyncio.gather(self._client.force_metadata_update(), asyncio.sleep(RETRY_SECONDS))


async def _all(sends: Iterable[Any]) -> None:
    """Lets every send end before raising, so that a retry does not race with one."""
    for result in await asyncio.gather(*sends, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result


def _check(code: int, what: str) -> None:
    if code in _FENCED:
        raise Fenced
    if code == errors.OffsetOutOfRangeError.errno:
        raise OutOfRange
    if code:
        raise (errors.LeaderNotAvailableError if code in _LEADER_IS_CHANGING else errors.for_code(code))(what)
