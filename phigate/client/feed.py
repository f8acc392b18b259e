"""Subscriptions to what the gate publishes."""

import asyncio
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, Self, TypeVar

from cachetools import LRUCache
from pydantic import ValidationError

from phigate.client.exchange import REMEMBERED, Exchange, log
from phigate.client.loops import Loop
from phigate.models.errors import InputError
from phigate.models.messages import Alert, CoherenceUpdate, Decision, Message, Reject, Topic

M = TypeVar("M", bound=Message)

MESSAGES: dict[str, type[Message]] = {
    "decisions": Decision,
    "coherence": CoherenceUpdate,
    "alerts": Alert,
    "rejects": Reject,
}
_READ_AHEAD = 256


def read_message(topic: str, body: bytes) -> Message | None:
    try:
        return MESSAGES[topic].model_validate_json(body)
    except ValidationError:
        log.warning("ignored a message that does not belong on the %s topic: %r", topic, body[:200])
        return None


class Copies:
    """Reads published messages, less the copies that retries and crashes cause."""

    def __init__(self) -> None:
        self._seen: LRUCache[Hashable, bool] = LRUCache(REMEMBERED)

    def first(self, topic: str, body: bytes) -> Message | None:
        """The message, unless it was seen before or cannot be read."""
        message = read_message(topic, body)
        if isinstance(message, Decision) and not message.dry_run:
            key: Hashable = (message.world, message.action, message.digest, message.revision, message.at)
        else:
            key = hash(body)
        if key in self._seen:
            return None
        self._seen[key] = True
        return message


class Feed(Generic[M]):
    """Enter it with `with` or `async with`, then iterate. It has every message from the moment that it is entered.

    It ends when the gate is closed, and raises GateUnavailable rather than skip a message.
    """

    def __init__(self, exchange: Exchange, loop: Loop, topic: Topic, world: str | None, seconds: float) -> None:
        self._exchange = exchange
        self._loop = loop
        self._topic = topic
        self._world = world
        self._seconds = seconds
        self._queue: asyncio.Queue[Any] = asyncio.Queue()
        self._room = asyncio.Semaphore(_READ_AHEAD)
        self._reader: asyncio.Task[None] | None = None

    def __enter__(self) -> Self:
        self._loop.block_on(self._open())
        return self

    async def __aenter__(self) -> Self:
        await self._loop.wait_on(self._open())
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call(self._stop)

    async def __aexit__(self, *_: object) -> None:
        self._loop.call(self._stop)

    def __iter__(self) -> Self:
        return self

    def __aiter__(self) -> Self:
        return self

    def __next__(self) -> M:
        with self._quiet_once_ended():
            if (message := self._loop.block_on(self._next())) is not None:
                return message
        raise StopIteration

    async def __anext__(self) -> M:
        with self._quiet_once_ended():
            if (message := await self._loop.wait_on(self._next())) is not None:
                return message
        raise StopAsyncIteration

    @contextmanager
    def _quiet_once_ended(self) -> Iterator[None]:
        """Another thread may close the gate at any moment, which ends a feed and is no error."""
        if self._reader is None:
            raise InputError("enter a feed with `with` or `async with` before reading it")
        try:
            yield
        except InputError:
            if not self._reader.cancelled():
                raise

    async def _open(self) -> None:
        live = asyncio.get_running_loop().create_future()
        try:
            async with self._exchange.within(self._seconds, "no subscription"):
                self._reader = self._exchange.read(self._read(lambda: live.set_result(None)))
                self._reader.add_done_callback(lambda _: self._queue.put_nowait(None))
                await asyncio.wait([live, self._reader], return_when=asyncio.FIRST_COMPLETED)
        except BaseException:
            self._stop()
            raise
        if not live.done():
            await self._next()

    async def _read(self, on_live: Callable[[], None]) -> None:
        copies = Copies()
        async with self._exchange.transport.feed([self._topic], self._world) as outputs:
            on_live()
            async for output in outputs:
                message = copies.first(output.topic, output.body)
                if message is not None and not (isinstance(message, CoherenceUpdate) and message.receipt):
                    await self._room.acquire()
                    self._queue.put_nowait(message)

    async def _next(self) -> M | None:
        assert self._reader is not None
        message: M | None = await self._queue.get()
        self._room.release()
        if message is None:
            self._queue.put_nowait(None)
            if not self._reader.cancelled():
                self._reader.result()
        return message

    def _stop(self) -> None:
        if self._reader is not None:
            self._reader.cancel()
