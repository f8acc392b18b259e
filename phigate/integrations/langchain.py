"""The gate for LangChain agents and LangGraph tool nodes. Needs `phigate[langchain]`."""

import copy
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, ExitStack, suppress
from functools import lru_cache
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse, ToolCallRequest
from langchain_core.messages import SystemMessage, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.types import Command
from pydantic import BaseModel, create_model

from phigate.client import Attempt
from phigate.client.attempt import LEASE_SECONDS
from phigate.integrations import calls

Reply = ToolMessage | Command[Any]


class GateMiddleware(AgentMiddleware):
    """Runs each tool call only if the gate allows it. A block becomes the tool's error message.

    Pass it to `create_agent(middleware=[...])`, last, so that it sees each call as the tool will. For a `ToolNode`,
    pass its `wrap_tool_call` and `awrap_tool_call`. With `prompt_context`, Φ is added to the system message.
    """

    def __init__(
        self,
        gate: calls.GateSource,
        *,
        lease: float = LEASE_SECONDS,
        wait_for_approval: float = 0,
        prompt_context: bool = True,
    ) -> None:
        super().__init__()
        self._gate = gate
        self._lease = lease
        self._wait_for_approval = wait_for_approval
        self._prompt_context = prompt_context

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Reply]) -> Reply:
        with ExitStack() as stack:
            try:
                attempt = stack.enter_context(self._attempt(request))
            except calls.REFUSALS as refusal:
                return _refused(request, refusal)
            return _noted(attempt, request, handler(request))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Reply]]
    ) -> Reply:
        async with AsyncExitStack() as stack:
            try:
                attempt = await stack.enter_async_context(self._attempt(request))
            except calls.REFUSALS as refusal:
                return _refused(request, refusal)
            return _noted(attempt, request, await handler(request))

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        if self._prompt_context:
            request = _briefed(request, calls.context_now(calls.gate_for(self._gate, request.runtime.context)))
        return handler(request)

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        if self._prompt_context:
            request = _briefed(request, await calls.context_soon(calls.gate_for(self._gate, request.runtime.context)))
        return await handler(request)

    def _attempt(self, request: ToolCallRequest) -> Attempt:
        gate = calls.gate_for(self._gate, getattr(request.runtime, "context", None))
        arguments = _as_received(request.tool, request.tool_call["args"])
        return gate.attempt(
            request.tool_call["name"], arguments, lease=self._lease, wait_for_approval=self._wait_for_approval
        )


def _as_received(tool: BaseTool | None, arguments: dict[str, Any]) -> dict[str, Any]:
    """The schema that the model is shown lacks the aliases, validators and settings of the one that the tool uses."""
    shown: Any = tool and tool.tool_call_schema
    own = tool and tool.args_schema
    if isinstance(own, type) and issubclass(own, BaseModel):
        injected = frozenset(own.model_fields.keys() - shown.model_fields.keys())
        # A validator may need an injected value, which the graph has yet to supply.
        with suppress(Exception):
            received = _without_need_of(injected, own).model_validate(copy.deepcopy(arguments))
            return arguments | {name: value for name, value in received if name not in injected}
    return calls.as_received(shown, arguments)


@lru_cache(maxsize=1024)
def _without_need_of(names: frozenset[str], schema: type[BaseModel]) -> type[BaseModel]:
    optional: dict[str, Any] = dict.fromkeys(names, (Any, None))
    return create_model(schema.__name__, __base__=schema, **optional) if names else schema


def _refused(request: ToolCallRequest, refusal: Exception) -> ToolMessage:
    call = request.tool_call
    text = calls.refusal_text(call["name"], refusal)
    return ToolMessage(text, name=call["name"], tool_call_id=call["id"], status="error")


def _noted(attempt: Attempt, request: ToolCallRequest, reply: Reply) -> Reply:
    """A tool node can turn an exception into a message, which must still count as a failure."""
    for message in _messages(reply):
        if isinstance(message, ToolMessage) and message.tool_call_id == request.tool_call["id"]:
            attempt.ok = message.status != "error"
            attempt.result = calls.as_data(message.content)
    return reply


def _messages(reply: object) -> list[object]:
    if isinstance(reply, Command):
        return _messages(reply.update.get("messages") if isinstance(reply.update, dict) else reply.update)
    return [message for part in reply for message in _messages(part)] if isinstance(reply, list) else [reply]


def _briefed(request: ModelRequest[Any], context: str) -> ModelRequest[Any]:
    if not context:
        return request
    if (system := request.system_message) is None:
        return request.override(system_message=SystemMessage(context))
    # Appended, so that a provider's cache of the prompt's start stays valid.
    own = system.content
    content = f"{own}\n\n{context}" if isinstance(own, str) else [*own, {"type": "text", "text": context}]
    return request.override(system_message=system.model_copy(update={"content": content}))
