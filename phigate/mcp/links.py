"""What a tool call needs of the proxy: ways to send, and places where it can wait for a message."""

import asyncio
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from cachetools import LRUCache

from phigate.client import AsyncGate
from phigate.client.exchange import REMEMBERED
from phigate.mcp.jsonrpc import Frame, RequestId
from phigate.mcp.upstream import Upstream
from phigate.results import ToolResult

T = TypeVar("T")


class Mailboxes(Generic[T]):
    """Hands each message to the one task that waits for its key."""

    def __init__(self) -> None:
        self._waiting: dict[Hashable, list[asyncio.Future[T]]] = {}

    async def wait(self, key: Hashable) -> T:
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(key, []).append(future)
        try:
            return await future
        finally:
            self._waiting[key].remove(future)
            if not self._waiting[key]:
                del self._waiting[key]

    def deliver(self, key: Hashable, message: T) -> bool:
        """Whether somebody waited for it."""
        future = next((future for future in self._waiting.get(key, ()) if not future.done()), None)
        if future is not None:
            future.set_result(message)
        return future is not None


@dataclass(frozen=True)
class ProxySettings:
    """The options of `phigate mcp`, in seconds. An operator can answer only a `shared` gate."""

    lease: float
    wait: float
    timeout: float | None = None
    tool_prefix: str = ""
    shared: bool = False
    approver: str | None = None
    """The name under which the user's answers are recorded, if no token fixes it."""


@dataclass
class Links:
    gate: AsyncGate
    settings: ProxySettings
    upstream: Upstream
    to_client: Callable[[Frame], None]
    client_capabilities: dict[str, Any] = field(default_factory=dict)
    client_left: bool = False
    responses: Mailboxes[Frame] = field(default_factory=Mailboxes)
    """The server's, by request id."""
    late_responses: LRUCache[RequestId, Callable[[Frame], None]] = field(default_factory=lambda: LRUCache(REMEMBERED))
    """For each call that the server is at work on, what takes its response once the call no longer waits."""
    answers: Mailboxes[Frame] = field(default_factory=Mailboxes)
    """The client's responses to the proxy's own requests, by request id."""
    retries: Mailboxes[Frame] = field(default_factory=Mailboxes)
    """Calls that the client sends again with input, by `retry_key`."""
    task_ends: Mailboxes[tuple[ToolResult, Frame]] = field(default_factory=Mailboxes)
    """How a task ended and the message that says so, by task id."""
