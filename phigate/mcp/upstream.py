"""The server behind the proxy, and the kind that is a child process."""

import asyncio
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress

from phigate.mcp import jsonrpc
from phigate.models.errors import InputError

_EXIT_SECONDS = 2.0


class Upstream(ABC):
    """A connection to an MCP server."""

    @abstractmethod
    async def run(self, receive: Callable[[bytes], None]) -> str:
        """Connects, and hands over each message of the server. Returns why it ended; a cancellation disconnects."""

    @abstractmethod
    def send(self, message: jsonrpc.Frame) -> None:
        """Queues a message behind those before it. It may be called before `run`."""


class ChildUpstream(Upstream):
    """A server on stdio. What it writes to standard error goes to ours."""

    def __init__(self, command: Sequence[str]) -> None:
        self._command = command
        self._outgoing: asyncio.Queue[bytes] = asyncio.Queue()

    def send(self, message: jsonrpc.Frame) -> None:
        self._outgoing.put_nowait(jsonrpc.dumps(message) + b"\n")

    async def run(self, receive: Callable[[bytes], None]) -> str:
        pipe = asyncio.subprocess.PIPE
        try:
            child = await asyncio.create_subprocess_exec(
                *self._command, stdin=pipe, stdout=pipe, env=server_environment(), limit=jsonrpc.MESSAGE_BYTES
            )
        except OSError as error:
            raise InputError(f"cannot start the MCP server {self._command[0]!r}: {error.strerror}") from None
        assert child.stdin is not None and child.stdout is not None
        writing = asyncio.create_task(self._write(child.stdin))
        try:
            while line := await _line_of(child.stdout):
                receive(line)
        finally:
            writing.cancel()
            child.stdin.close()
            await _stop(child)
        if line is None:
            return f"the MCP server sent a message of more than {jsonrpc.MESSAGE_BYTES >> 20} MiB"
        return f"the MCP server exited with status {child.returncode}"

    async def _write(self, stdin: asyncio.StreamWriter) -> None:
        with suppress(ConnectionError):
            while True:
                stdin.write(await self._outgoing.get())
                await stdin.drain()


def server_environment() -> dict[str, str]:
    """Ours, less the gate's settings: with its token or key, a server could report on itself or approve its calls."""
    return {name: value for name, value in os.environ.items() if not name.startswith("PHIGATE_")}


async def _line_of(stdout: asyncio.StreamReader) -> bytes | None:
    """None if it is too long."""
    try:
        return await stdout.readline()
    except ValueError:
        return None


async def _stop(child: asyncio.subprocess.Process) -> None:
    """As MCP prescribes: its input is closed, then it is asked to stop, and then it is killed."""
    for insist in (child.terminate, child.kill, None):
        with suppress(TimeoutError):
            await asyncio.wait_for(child.wait(), _EXIT_SECONDS)
            return
        if insist is not None:
            with suppress(ProcessLookupError):
                insist()
