"""Results that stand for work which has yet to end. The action is held until it has."""

import asyncio
import inspect
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterator
from concurrent.futures import Future
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncContextDecorator,
    ContextDecorator,
    aclosing,
    nullcontext,
)
from types import AsyncGeneratorType, GeneratorType
from typing import Any, cast

from phigate.client.attempt import Attempt
from phigate.models.errors import InputError

_LAZY_TYPES = (GeneratorType, AsyncGeneratorType, map, filter, zip, enumerate, ContextDecorator, AsyncContextDecorator)


def followed(attempt: Attempt, result: Any, from_generator: bool) -> Any:
    """What to return in place of `result`. `from_generator` says that a generator lies behind other decorators."""
    if inspect.iscoroutine(result):
        result.close()
        raise InputError("the guarded function returned a coroutine; declare it with `async def`, and await its work")
    if isinstance(result, Future | asyncio.Future):
        attempt._hold()
        result.add_done_callback(lambda done: _ended(attempt, done))
        return result
    lazy = from_generator or _shows_a_generator(result)
    if lazy and isinstance(result, Iterator):
        next(items := _items(attempt, result))
        return items
    if lazy and isinstance(result, AsyncIterator):
        attempt._hold()
        return _async_items(attempt, result)
    if lazy and isinstance(result, AbstractContextManager | AbstractAsyncContextManager):
        raise InputError("a generator does its work after it returns, so it cannot be guarded; use attempt() inside it")
    attempt.result = result
    return result


def _shows_a_generator(result: Any) -> bool:
    """Whether it is one, or what the standard library wraps one in. A file or a cursor is an iterator, but no work."""
    return isinstance(result, _LAZY_TYPES) or type(result).__module__ == "itertools"


def _ended(attempt: Attempt, future: Future[Any] | asyncio.Future[Any]) -> None:
    if future.cancelled():
        attempt._raised(asyncio.CancelledError())
    elif (error := future.exception()) is not None:
        attempt._raised(error)
    else:
        attempt._returned(future.result())
    attempt._let_go()


def _items(attempt: Attempt, items: Iterator[Any]) -> Generator[Any, Any, Any]:
    """Its first item is for `followed`, which takes it so that dropping the generator unread is noticed too."""
    try:
        with attempt._working() as returned:
            yield
            result: Any = yield from cast(Generator[Any, Any, Any], items)
            returned(result)
    except Exception as error:
        attempt._wait(error)
        raise
    attempt._wait(None)
    return result


async def _async_items(attempt: Attempt, items: AsyncIterator[Any]) -> AsyncGenerator[Any]:
    """If nobody reads it, its lease runs out."""
    try:
        with attempt._working() as returned:
            attempt._let_go()
            async with aclosing(items) if isinstance(items, AsyncGenerator) else nullcontext():
                async for item in items:
                    yield item
            returned(None)
    except Exception as error:
        await attempt._wait_async(error)
        raise
    await attempt._wait_async(None)
