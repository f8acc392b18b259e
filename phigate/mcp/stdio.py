"""Runs a proxy for the client on standard input and output, until the client, the server or a signal ends it."""

import asyncio
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from phigate.client import AsyncGate
from phigate.mcp import jsonrpc
from phigate.mcp.links import ProxySettings
from phigate.mcp.proxy import Proxy
from phigate.mcp.upstream import Upstream
from phigate.models.errors import PhigateError

# How long the requests under way may take after the client has closed its output, as a shell's pipe does at once.
DRAIN_SECONDS = 30.0


async def serve(gate: AsyncGate, settings: ProxySettings, upstream: Upstream) -> None:
    """Raises PhigateError if the server ends first."""
    loop = asyncio.get_running_loop()
    input_ended, stopped = asyncio.Event(), asyncio.Event()
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        loop.add_signal_handler(stop, stopped.set)

    def write(line: bytes) -> None:
        try:
            sys.stdout.buffer.write(line + b"\n")
            sys.stdout.buffer.flush()
        except BrokenPipeError:
            stopped.set()

    async def client() -> None:
        await input_ended.wait()
        with suppress(TimeoutError):
            await asyncio.wait_for(proxy.drain(), DRAIN_SECONDS)

    proxy = Proxy(gate, settings, upstream, write)
    # A thread, since an event loop cannot watch a file, and standard input may be one.
    threading.Thread(target=_read, args=(loop, proxy.from_client, input_ended.set), daemon=True).start()
    server = asyncio.create_task(upstream.run(proxy.from_server))
    tasks = [server, asyncio.create_task(client()), asyncio.create_task(stopped.wait())]
    await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    lost = server.done()
    await proxy.end(str(server.exception() or server.result()) if lost else "phigate mcp was stopped")
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
    if lost:
        raise PhigateError(server.result())


def _read(loop: asyncio.AbstractEventLoop, take: Callable[[bytes], None], ended: Callable[[], None]) -> None:
    # Its own file object, because Python cannot shut down while a thread holds the lock of sys.stdin.
    with open(sys.stdin.fileno(), "rb", closefd=False) as stdin, suppress(RuntimeError):
        try:
            while line := stdin.readline(jsonrpc.MESSAGE_BYTES):
                loop.call_soon_threadsafe(take, line)
        finally:
            loop.call_soon_threadsafe(ended)
