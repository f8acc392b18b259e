"""Where a gate's coroutines run: on the caller's event loop, or on one of its own in a background thread."""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import closing, suppress
from typing import Any, TypeVar

from phigate.models.errors import InputError

T = TypeVar("T")
CLOSED = "the gate is closed"


class CallersLoop:
    """The loop of an AsyncGate."""

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread = 0

    def block_on(self, work: Coroutine[Any, Any, T]) -> T:
        work.close()
        raise InputError("an AsyncGate cannot serve code that is not async; use a Gate, which serves both")

    async def wait_on(self, work: Coroutine[Any, Any, T]) -> T:
        if self._loop is None:
            self._loop, self._thread = asyncio.get_running_loop(), threading.get_ident()
        return await work

    def call(self, function: Callable[[], object]) -> None:
        """Runs `function` on the loop, ahead of any later work, whatever is cancelled meanwhile."""
        if self._loop is None or (self._thread == threading.get_ident() and self._loop.is_running()):
            function()
        else:
            with suppress(RuntimeError):
                self._loop.call_soon_threadsafe(function)


class _Threads(ThreadPoolExecutor):
    def submit(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        try:
            return super().submit(function, *args, **kwargs)
        except RuntimeError:
            # Python ends its thread pools before `atexit`, where a last outcome may still need a host name looked up.
            done: Future[T] = Future()
            done.set_result(function(*args, **kwargs))
            return done


class OwnLoop:
    """The loop of a Gate. It starts on first use, so a server may create a Gate and then fork its workers."""

    def __init__(self, at_start: Callable[[], object]) -> None:
        self._at_start = at_start
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._process = 0
        self._closed = False
        self._stop = asyncio.Event()

    @property
    def running(self) -> bool:
        return self._loop is not None and not self._closed and self._process == os.getpid()

    def block_on(self, work: Coroutine[Any, Any, T]) -> T:
        future = self._submit(work)
        try:
            return future.result()
        except CancelledError:
            raise InputError(CLOSED) from None
        finally:
            future.cancel()

    async def wait_on(self, work: Coroutine[Any, Any, T]) -> T:
        future = self._submit(work)
        try:
            return await asyncio.wrap_future(future)
        except asyncio.CancelledError:
            if (caller := asyncio.current_task()) and not caller.cancelling():
                raise InputError(CLOSED) from None
            raise
        finally:
            # At once, so that the work is cancelled ahead of anything that the caller hands over next.
            future.cancel()

    def call(self, function: Callable[[], object]) -> None:
        """Runs `function` on the loop, ahead of any later work, whatever is cancelled meanwhile."""
        if self._loop is not None:
            with suppress(RuntimeError):
                self._loop.call_soon_threadsafe(function)

    def close(self) -> None:
        with self._lock:
            running, self._closed = self.running, True
        if running:
            self.call(self._stop.set)
            self._thread.join()

    def _submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        with self._lock:
            if self._loop is None and not self._closed:
                self._start()
            if self._loop is None or not self.running:
                work.close()
                raise InputError(CLOSED if self._closed else "this Gate was in use before a fork; create a new one")
            return asyncio.run_coroutine_threadsafe(work, self._loop)

    def _start(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._loop.set_default_executor(_Threads(thread_name_prefix="phigate"))
        self._process = os.getpid()
        self._thread = threading.Thread(target=self._run, args=[self._loop], name="phigate", daemon=True)
        self._thread.start()
        self._at_start()

    def _run(self, loop: asyncio.AbstractEventLoop) -> None:
        """Not `asyncio.run`, which needs a new thread in order to stop, and may get none when the program ends."""
        with closing(loop):
            loop.run_until_complete(self._serve())
            loop.run_until_complete(loop.shutdown_asyncgens())

    async def _serve(self) -> None:
        await self._stop.wait()
        for task in (others := asyncio.all_tasks() - {asyncio.current_task()}):
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)


Loop = CallersLoop | OwnLoop
