"""Reads and writes whole record batches, on aiokafka's connections and protocol classes.

aiokafka's producer cannot be told which records must share a batch, nor use a fenced epoch outside a transaction, and
the commit protocol rests on both. Every call here retries until Kafka gives a final answer.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

from aiokafka import AIOKafkaClient, TopicPartition, errors
from aiokafka.client import CoordinationType
from aiokafka.consumer.fetcher import READ_COMMITTED
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.offset import OffsetRequest
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.protocol.transaction import InitProducerIdRequest

from phigate.streams.kafka import Connection, KafkaUnavailable
from phigate.streams.worker.internals.batches import Record, Writer, unpack

log = logging.getLogger(__name__)

RETRY_SECONDS = 0.2
_TIMEOUT_MS = 15_000
_LONG_POLL_MS = 2_000
_ALL_REPLICAS = -1
_EARLIEST, _LATEST = -2, -1
_KAFKA_STORAGE_ERROR = 56
_PRODUCER_FENCED = 90
_FENCED = {
    errors.InvalidProducerEpoch.errno,
    errors.OutOfOrderSequenceNumber.errno,
    errors.DuplicateSequenceNumber.errno,
    errors.UnknownProducerId.errno,
    _PRODUCER_FENCED,
}
_PASSING = {errors.ConcurrentTransactions.errno, _KAFKA_STORAGE_ERROR}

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


class Cluster:
    """A `channel` names a connection. A broker serves each one's requests in turn, so a long poll needs its own."""

    def __init__(self, connection: Connection, topics: Iterable[str]) -> None:
        self._connection = connection
        self._topics = list(topics)
        self._client = AIOKafkaClient(
            **connection.client_options(), request_timeout_ms=_TIMEOUT_MS + 5_000, metadata_max_age_ms=2_000
        )

    async def start(self) -> None:
        with self._connection.explaining_errors():
            await self._client.bootstrap()
            await self._client.set_topics(self._topics)

    async def stop(self) -> None:
        await self._client.close()

    def hang_up(self, channel: Hashable) -> None:
        for key in [key for key in self._client._conns if key[1] == channel]:
            self._client._conns.pop(key).close()

    def partition_count(self, topic: str) -> int:
        """As of the last few seconds; 0 if unknown."""
        return len(self._client.cluster.partitions_for_topic(topic) or ())

    async def claim(self, name: str, channel: Hashable) -> Writer:
        """A newer epoch than anyone who claimed `name` before."""
        while True:
            try:
                node = await self._client.coordinator_lookup(CoordinationType.TRANSACTION, name)
                reply = await self._client.send(node, InitProducerIdRequest(name, _TIMEOUT_MS), group=channel)
                _check(reply.error_code, f"the transactional id {name}")
                return Writer(reply.producer_id, reply.producer_epoch)
            except errors.KafkaError as error:
                await self._back_off(error, f"the transactional id {name}")

    async def append(self, batches: Mapping[Place, bytes], channel: Hashable) -> dict[Place, int]:
        """Writes one batch to each place, and returns their first offsets once every in-sync replica has them."""
        offsets: dict[Place, int] = {}
        while len(offsets) < len(batches):
            try:
                by_leader: dict[int, dict[str, list[tuple[int, bytes]]]] = defaultdict(lambda: defaultdict(list))
                for place, batch in batches.items():
                    if place not in offsets:
                        by_leader[self._leader(place)][place[0]].append((place[1], batch))
                sends = [self._produce(node, topics, channel, offsets) for node, topics in by_leader.items()]
                await (sends[0] if len(sends) == 1 else _all(sends))
            except errors.KafkaError as error:
                await self._back_off(error, next(iter(batches))[0])
        return offsets

    async def fetch(
        self, place: Place, offset: int, max_bytes: int, channel: Hashable, *, wait: bool = False
    ) -> Fetched:
        """The committed records from `offset` on. With `wait`, it waits a while for some to arrive."""
        topic, partition = place
        wanted = [(topic, [(partition, offset, max_bytes)])]
        request = FetchRequest(_LONG_POLL_MS if wait else 0, 1, max_bytes, READ_COMMITTED, wanted)
        while True:
            try:
                reply = await self._client.send(self._leader(place), request, group=channel)
                _check(getattr(reply, "error_code", 0), topic)
                _, code, _, end, *rest, batches = reply.topics[0][1][0]
                _check(code, topic)
                aborted = rest[1 if reply.API_VERSION > 4 else 0]
                return Fetched(*unpack(batches, aborted, offset), end)
            except errors.KafkaError as error:
                await self._back_off(error, topic)

    async def first_offset(self, place: Place, channel: Hashable) -> int:
        return await self._offset(place, _EARLIEST, channel)

    async def end_offset(self, place: Place, channel: Hashable) -> int:
        return await self._offset(place, _LATEST, channel)

    async def _offset(self, place: Place, which: int, channel: Hashable) -> int:
        topic, partition = place
        request = OffsetRequest(-1, READ_COMMITTED, [(topic, [(partition, which)])])
        while True:
            try:
                reply = await self._client.send(self._leader(place), request, group=channel)
                _, code, _, offset, *_ = reply.topics[0][1][0]
                _check(code, topic)
                return int(offset)
            except errors.KafkaError as error:
                await self._back_off(error, topic)

    async def _produce(
        self, node: int, topics: Mapping[str, list[tuple[int, bytes]]], channel: Hashable, offsets: dict[Place, int]
    ) -> None:
        request = ProduceRequest(None, _ALL_REPLICAS, _TIMEOUT_MS, list(topics.items()))
        reply = await self._client.send(node, request, group=channel)
        results = [((topic, result[0]), result[1], result[2]) for topic, results in reply.topics for result in results]
        offsets.update((place, offset) for place, code, offset in results if not code)
        for place, code, _ in results:
            _check(code, place[0])

    def _leader(self, place: Place) -> int:
        leader: int | None = self._client.cluster.leader_for_partition(TopicPartition(*place))
        if leader is None or leader < 0:
            raise errors.LeaderNotAvailableError(place[0])
        return leader

    async def _back_off(self, error: Any, what: str) -> None:
        if not (error.retriable or getattr(error, "errno", None) in _PASSING):
            raise KafkaUnavailable(f"Kafka refused a request for {what}: {type(error).__name__}") from error
        # A partition that was created or moved a moment ago is no news; a broker that is gone is.
        unreachable = isinstance(error, errors.NodeNotReadyError | errors.RequestTimedOutError)
        trouble = unreachable or isinstance(error, errors.NotEnoughReplicasError)
        log.log(logging.WARNING if trouble else logging.DEBUG, "waiting for Kafka", extra={"error": repr(error)})
        self._client.force_metadata_update()
        await asyncio.sleep(RETRY_SECONDS)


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
        raise errors.for_code(code)(what)
