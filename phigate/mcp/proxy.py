"""Routes messages between an MCP client and its server. Each `tools/call` becomes a ToolCall, and the rest passes.

The server is sent each message as it was parsed here, never the client's own bytes, so it cannot read in them a call
that the proxy did not see.
"""

import asyncio
from collections.abc import Callable
from typing import Any

from phigate.client import AsyncGate
from phigate.client.exchange import log
from phigate.mcp import asking, endings, jsonrpc
from phigate.mcp.call import ToolCall, retry_key
from phigate.mcp.jsonrpc import Frame, RequestId, as_id, part
from phigate.mcp.links import Links, ProxySettings
from phigate.mcp.upstream import Upstream
from phigate.results import ToolResult


class _Batch:
    """An array of requests, which 2025-03-26 allows. Its members go their own ways, and are answered together."""

    def __init__(self) -> None:
        self.unanswered = 1
        self.responses: list[Frame] = []


class Proxy:
    """`write` sends one line to the client."""

    def __init__(
        self, gate: AsyncGate, settings: ProxySettings, upstream: Upstream, write: Callable[[bytes], None]
    ) -> None:
        self._write = write
        self._links = Links(gate, settings, upstream, self._to_client)
        self._requests: dict[RequestId, Frame] = {}
        """The client's requests that have no response yet."""
        self._batches: dict[RequestId, _Batch] = {}
        self._calls: dict[ToolCall, asyncio.Task[None]] = {}
        self._answered = asyncio.Event()

    def from_client(self, line: bytes) -> None:
        if not line.strip():
            return None
        try:
            message = jsonrpc.loads(line)
        except ValueError as error:
            return self._to_client(jsonrpc.error(None, jsonrpc.PARSE_ERROR, f"not valid JSON: {error}"))
        batch = _Batch() if isinstance(message, list) and message else None
        for member in message if batch else [message]:
            self._take(member, batch)
        return self._count_off(batch)

    def from_server(self, line: bytes) -> None:
        try:
            message = jsonrpc.loads(line)
        except ValueError:
            if line.strip():
                log.warning("the MCP server wrote a line that is not JSON: %r", line[:200])
            return
        for member in message if isinstance(message, list) else [message]:
            if isinstance(member, dict) and not self._for_call(member):
                self._to_client(member, line.rstrip() if member is message else None)

    async def drain(self) -> None:
        """For when the client has closed its output: no call waits for a person now, and the others may finish."""
        self._links.client_left = True
        for call in self._calls:
            if call.consulting:
                self._cancel(call.request_id)
        # A subscription gets no response while it lasts.
        while any(request["method"] != "subscriptions/listen" for request in self._requests.values()):
            self._answered.clear()
            await self._answered.wait()

    async def end(self, why: str) -> None:
        """Gives up every call, and answers every request."""
        # A call whose response has just come needs a turn to take it.
        await asyncio.sleep(0)
        for call, task in self._calls.items():
            if not call.reported:
                task.cancel()
        await asyncio.gather(*self._calls.values(), return_exceptions=True)
        for request_id in list(self._requests):
            self._to_client(jsonrpc.error(request_id, jsonrpc.CONNECTION_CLOSED, why))

    def _take(self, message: Any, batch: _Batch | None) -> None:
        if (problem := self._problem(message)) is not None:
            return self._write(jsonrpc.dumps(jsonrpc.error(None, jsonrpc.INVALID_REQUEST, problem)))
        method, request_id = message.get("method"), as_id(message.get("id"))
        if method is not None and request_id is not None:
            self._requests[request_id] = message
            self._links.late_responses.pop(request_id, None)
            if batch is not None:
                self._batches[request_id] = batch
                batch.unanswered += 1
        if method == "tools/call":
            return self._call(message)
        if method is None and str(request_id).startswith(asking.OWN_ID):
            self._links.answers.deliver(request_id, message)
        elif method != jsonrpc.CANCELLED or self._cancel(as_id(part(message, "params").get("requestId"))):
            if method == "initialize":
                self._links.client_capabilities = jsonrpc.capabilities(message)
            self._links.upstream.send(message)
        return None

    def _problem(self, message: Any) -> str | None:
        if not isinstance(message, dict) or not isinstance(message.get("method", ""), str):
            return "a message is an object, and its method a string"
        request_id = as_id(message.get("id"))
        if "method" in message and request_id in self._requests:
            return f"the id {request_id!r} is still in use"
        return "a tools/call needs an id" if message.get("method") == "tools/call" and request_id is None else None

    def _call(self, request: Frame) -> None:
        params = part(request, "params")
        if not isinstance(params.get("name"), str) or not isinstance(params.get("arguments"), dict | None):
            problem = "a tools/call has a name, and its arguments are an object"
            return self._to_client(jsonrpc.error(request["id"], jsonrpc.INVALID_PARAMS, problem))
        state = params.get("requestState")
        if (state is not None or "inputResponses" in params) and self._links.retries.deliver(
            retry_key(request, state), request
        ):
            return None
        if str(state).startswith(asking.OWN_ID):
            stale = f"{params['name']} did not run: the answer came too late, or is for another call."
            return self._to_client(jsonrpc.tool_error(request, stale))
        call = ToolCall(self._links, request)
        self._calls[call] = task = asyncio.create_task(call.run())
        return task.add_done_callback(lambda _: self._finished(call))

    def _finished(self, call: ToolCall) -> None:
        task = self._calls.pop(call)
        if not task.cancelled() and (error := task.exception()) is not None:
            log.error("a tool call failed in the proxy", exc_info=error)
            if call.request_id in self._requests:
                self._to_client(jsonrpc.error(call.request_id, jsonrpc.INTERNAL_ERROR, f"phigate failed: {error!r}"))

    def _cancel(self, request_id: RequestId | None) -> bool:
        """Returns whether the server should hear of it."""
        if request_id is None or self._requests.pop(request_id, None) is None:
            return True
        self._answered.set()
        self._count_off(self._batches.pop(request_id, None))
        for call, task in self._calls.items():
            if call.request_id == request_id:
                task.cancel()
                return request_id in self._links.late_responses
        return True

    def _for_call(self, message: Frame) -> bool:
        """Hands a message to the call that it ends, which passes it on once the outcome is reported."""
        if "method" in message:
            task = part(message, "params")
            return message["method"] in endings.TASK_NOTIFICATIONS and self._end_task(
                task, endings.of_task(task), message
            )
        if (request_id := as_id(message.get("id"))) is None:
            return False
        take_late = self._links.late_responses.pop(request_id, None)
        if self._links.responses.deliver(request_id, message):
            return True
        if take_late is not None:
            take_late(message)
            return True
        request = self._requests.get(request_id, {})
        if request.get("method") not in endings.TASK_REQUESTS or "result" not in message:
            return False
        fetched = request["method"] == "tasks/result"
        ending = endings.of_response(message) if fetched else endings.of_task(part(message, "result"))
        return self._end_task(part(request, "params"), ending, message)

    def _end_task(self, naming: dict[str, Any], ending: ToolResult | None, message: Frame) -> bool:
        return ending is not None and self._links.task_ends.deliver(str(naming.get("taskId")), (ending, message))

    def _to_client(self, message: Frame, line: bytes | None = None) -> None:
        """`line` is the message as the server wrote it."""
        request_id = None if "method" in message else as_id(message.get("id"))
        if request_id is not None:
            self._requests.pop(request_id, None)
            self._answered.set()
            if (batch := self._batches.pop(request_id, None)) is not None:
                batch.responses.append(message)
                return self._count_off(batch)
        return self._write(line or jsonrpc.dumps(message))

    def _count_off(self, batch: _Batch | None) -> None:
        if batch is not None:
            batch.unanswered -= 1
            if not batch.unanswered and batch.responses:
                self._write(jsonrpc.dumps(batch.responses))
