"""aiokafka's clients, changed so that no one broker can hold them up.

A frozen broker accepts connections and never answers. aiokafka waits out a request timeout for it at every turn, dials
under one lock, and never goes back to the bootstrap list. `ResilientClient` differs in three ways:

- It asks a second broker for metadata when the first is slow, and then the bootstrap addresses.
- It refreshes the metadata whenever a request has waited for a second or two.
- It hangs up on a broker that the cluster no longer lists, so that the broker's requests fail and are sent elsewhere.
"""

import asyncio
import contextlib
import logging
import random
from collections.abc import Callable, Coroutine, Hashable, Iterable
from functools import partial
from typing import Any, Self, TypeVar

from aiokafka import AIOKafkaClient, AIOKafkaConsumer, AIOKafkaProducer, errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.client import ConnectionGroup
from aiokafka.conn import CloseReason, create_conn

from phigate.streams.kafka.connection import Connection
from phigate.streams.kafka.metadata import MetadataRequest, split_ids

log = logging.getLogger(__name__)

T = TypeVar("T")
HEDGE_SECONDS = 0.5
WATCH_SECONDS = 1.0
_REFRESH_SECONDS = 5.0
# In a large cluster whose brokers have all moved, trying each before the bootstrap list would take long.
_BROKERS_BEFORE_BOOTSTRAP = 3
_UNREACHABLE = (OSError, errors.KafkaError)

_Route = tuple[int, Hashable]
"""A broker's id, and the name of one of the connections to it."""


class ResilientClient(AIOKafkaClient):  # type: ignore[misc]
    def __init__(self, connection: Connection, **options: Any) -> None:
        super().__init__(**connection.client_options(), **options)
        self._extend()

    @classmethod
    def adopt(cls, client: Any) -> None:
        """Makes a client one of ours before it starts. aiokafka's classes build their own, and take no other."""
        client.__class__ = cls
        client._extend()

    def _extend(self) -> None:
        self.topic_ids: dict[str, str] = {}
        """As of the last metadata. Empty before Kafka 2.8."""
        self.refreshed_at = 0.0
        """When that metadata was asked for, on the event loop's clock."""
        self._dials: dict[_Route, asyncio.Task[Any]] = {}
        self._last_to_answer: int | None = None
        self._watcher: asyncio.Task[None] | None = None

    async def bootstrap(self) -> None:
        if not await self._refresh(self.cluster, []):
            raise errors.KafkaConnectionError(f"Unable to bootstrap from {self._bootstrap_servers}")
        if self._watcher is None:
            self._sync_task = asyncio.create_task(self._md_synchronizer())
            self._watcher = asyncio.create_task(self._watch())

    async def close(self) -> None:
        if self._watcher is not None:
            self._watcher.cancel()
        self._drop([*self._dials])
        await super().close()

    def hang_up(self, group: Hashable) -> None:
        """Closes the connections of this name."""
        self._drop([route for route in (*self._conns, *self._dials) if route[1] == group])

    def get_random_node(self) -> int | None:
        """A broker that has just answered, where there is one."""
        known = self.cluster.broker_metadata(self._last_to_answer) is not None
        return self._last_to_answer if known else super().get_random_node()

    async def send(self, node_id: int, request: Any, *, group: Hashable = ConnectionGroup.DEFAULT) -> Any:
        if (conn := await self._get_conn(node_id, group=group)) is None:
            raise errors.NodeNotReadyError(f"cannot connect to broker {node_id}")
        try:
            return await conn.send(request)
        except TimeoutError as error:
            conn.close(reason=CloseReason.CONNECTION_TIMEOUT)
            raise errors.RequestTimedOutError(f"broker {node_id} does not answer") from error

    async def _get_conn(self, node_id: int, *, group: Hashable = ConnectionGroup.DEFAULT, **_: Any) -> Any:
        route = (node_id, group)
        if (conn := self._conns.get(route)) is not None and conn.connected():
            return conn
        if (dial := self._dials.get(route)) is None or dial.done():
            dial = self._dials[route] = asyncio.create_task(self._dial(route))
        await asyncio.wait([dial])
        return None if dial.cancelled() else dial.result()

    async def _dial(self, route: _Route) -> Any:
        self._drop_connection(route)
        try:
            if (broker := self.cluster.broker_metadata(route[0])) is None:
                raise errors.StaleMetadata(f"the cluster lists no broker {route[0]}")
            self._conns[route] = await self._connect(broker.host, broker.port, self._on_connection_closed)
        except _UNREACHABLE as error:
            log.debug("cannot connect to broker %s: %r", route[0], error)
            self.force_metadata_update()
        return self._conns.get(route)

    async def _connect(self, host: str, port: int, on_close: Any = None) -> Any:
        return await create_conn(
            host,
            port,
            client_id=self._client_id,
            request_timeout_ms=self._request_timeout_ms,
            ssl_context=self._ssl_context,
            security_protocol=self._security_protocol,
            on_close=on_close,
            max_idle_ms=self._connections_max_idle_ms,
            sasl_mechanism=self._sasl_mechanism,
            sasl_plain_username=self._sasl_plain_username,
            sasl_plain_password=self._sasl_plain_password,
        )

    async def _metadata_update(self, cluster_metadata: Any, topics: Iterable[str] | None) -> bool:
        # A silent address must not hold up the next periodic refresh, which may find that others have come back.
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_REFRESH_SECONDS if cluster_metadata is self.cluster else None):
                return await self._refresh(cluster_metadata, list(topics) if topics else None)
        return False

    async def _refresh(self, cluster: Any, topics: list[str] | None) -> bool:
        request, asked_at = MetadataRequest(topics), self._loop.time()
        brokers = [partial(self._ask_broker, broker.nodeId, request) for broker in self.cluster._brokers.values()]
        random.shuffle(brokers)
        addresses = [partial(self._ask_address, host, port, request) for host, port, _ in self.hosts]
        attempts = [*brokers[:_BROKERS_BEFORE_BOOTSTRAP], *addresses, *brokers[_BROKERS_BEFORE_BOOTSTRAP:]]
        if (answer := await _first_answer(attempts)) is None:
            return False
        reply, topic_ids = split_ids(answer)
        before = set(self.cluster._brokers.values())
        cluster.update_metadata(reply)
        if cluster is self.cluster:
            self.topic_ids, self.refreshed_at = topic_ids, asked_at
            gone = {broker.nodeId for broker in before - cluster.brokers()}
            self._drop([route for route in (*self._conns, *self._dials) if route[0] in gone])
        return True

    async def _ask_broker(self, node_id: int, request: MetadataRequest) -> Any:
        reply = _with_brokers(await self.send(node_id, request))
        self._last_to_answer = node_id
        return reply

    async def _ask_address(self, host: str, port: int, request: MetadataRequest) -> Any:
        conn = await self._connect(host, port)
        try:
            reply = _with_brokers(await conn.send(request))
        finally:
            conn.close()
        self._last_to_answer = next((node for node, *at in reply.brokers if at[:2] == [host, port]), None)
        return reply

    async def _watch(self) -> None:
        waited: set[asyncio.Future[Any]] = set()
        while True:
            await asyncio.sleep(WATCH_SECONDS)
            replies = [reply for conn in self._conns.values() for *_, reply in conn._requests]
            waiting = {future for future in (*replies, *self._dials.values()) if not future.done()}
            if waiting & waited:
                self.force_metadata_update()
            waited = waiting

    def _drop(self, routes: list[_Route]) -> None:
        for route in routes:
            if (dial := self._dials.pop(route, None)) is not None:
                dial.cancel()
            self._drop_connection(route)

    def _drop_connection(self, route: _Route) -> None:
        if (conn := self._conns.pop(route, None)) is not None and conn._writer is not None:
            # A plain close would wait until the broker has read what is left to send.
            conn._writer.transport.abort()
            conn.close(reason=CloseReason.SHUTDOWN)


def _with_brokers(reply: Any) -> Any:
    if not reply.brokers:
        raise errors.BrokerNotAvailableError("the broker is still starting")
    return reply


async def _first_answer(attempts: Iterable[Callable[[], Coroutine[Any, Any, T]]]) -> T | None:
    """Starts the next attempt whenever one fails or is slow, and takes the first result. None if they all fail."""
    unstarted = list(attempts)
    running: set[asyncio.Task[T]] = set()
    try:
        while unstarted or running:
            if unstarted:
                running.add(asyncio.create_task(unstarted.pop(0)()))
            patience = HEDGE_SECONDS if unstarted else None
            ended, running = await asyncio.wait(running, timeout=patience, return_when=asyncio.FIRST_COMPLETED)
            if answered := [task for task in ended if not isinstance(task.exception(), _UNREACHABLE)]:
                return answered[0].result()
        return None
    finally:
        for task in running:
            task.cancel()


class Producer(AIOKafkaProducer):  # type: ignore[misc]
    def __init__(self, connection: Connection, **options: Any) -> None:
        super().__init__(**connection.client_options(), **options)
        ResilientClient.adopt(self.client)


class Consumer(AIOKafkaConsumer):  # type: ignore[misc]
    def __init__(self, connection: Connection, **options: Any) -> None:
        super().__init__(**connection.client_options(), **options)
        ResilientClient.adopt(self._client)


class Admin(AIOKafkaAdminClient):  # type: ignore[misc]
    """Use it with `async with`."""

    def __init__(self, connection: Connection, **options: Any) -> None:
        super().__init__(**connection.client_options(), **options)
        ResilientClient.adopt(self._client)

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
