"""The gate for LangChain agents and LangGraph tool nodes. Needs `phigate[langchain]`."""

import copy
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, ExitStack, suppress
from functools import lru_cache, partial
from itertools import takewhile
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse, ToolCallRequest, hook_config
from langchain_core.messages import HumanMessage, SystemMessage, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.types import Command
from pydantic import BaseModel, create_model

from phigate.client import AsyncGate, Attempt, Gate
from phigate.client.attempt import LEASE_SECONDS
from phigate.client.errors import refusal_text, warnings_text
from phigate.integrations import calls

Reply = ToolMessage | Command[Any]

# The key in a tool message's `response_metadata` that tells a refusal from a tool's own error.
_MARK = "phigate"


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
        context: calls.ContextSource = None,
        user_messages: bool = True,
    ) -> None:
        super().__init__()
        self._options = calls.HookOptions(gate, lease, wait_for_approval, context, user_messages)
        self._prompt_context = prompt_context

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Reply]) -> Reply:
        gate = self._gate(request)
        if self._options.hears_user:
            gate._loop.block_on(calls.pass_on(gate, _said_by_user(request.state)))
        with ExitStack() as stack:
            try:
                attempt = stack.enter_context(self._attempt(gate, request))
            except calls.REFUSALS as refusal:
                return _refused(request, refusal)
            with calls.in_tool():
                return _noted(attempt, request, handler(_watched(attempt, request)))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Reply]]
    ) -> Reply:
        gate = self._gate(request)
        if self._options.hears_user:
            await gate._loop.wait_on(calls.pass_on(gate, _said_by_user(request.state)))
        async with AsyncExitStack() as stack:
            try:
                attempt = await stack.enter_async_context(self._attempt(gate, request))
            except calls.REFUSALS as refusal:
                return _refused(request, refusal)
            with calls.in_tool():
                return _noted(attempt, request, await handler(_watched(attempt, request)))

    @hook_config(can_jump_to=["model"])
    def after_agent(self, state: Any, runtime: Any) -> dict[str, Any] | None:
        """Sends the refusal of a `return_direct` tool back to the model, since it is not the tool's answer."""
        replies = takewhile(lambda message: isinstance(message, ToolMessage), reversed(state["messages"]))
        # Marked as sent back, so that a run which something else ends at once does not come here for ever.
        again = [
            reply.model_copy(update={"response_metadata": {_MARK: {"ran": False}}})
            for reply in replies
            if reply.response_metadata.get(_MARK, {}).get("endsRun")
        ]
        return {"messages": again, "jump_to": "model"} if again else None

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        if self._prompt_context:
            request = _briefed(request, calls.context_now(self._gate(request)))
        return handler(request)

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        if self._prompt_context:
            request = _briefed(request, await calls.context_soon(self._gate(request)))
        return await handler(request)

    def _gate(self, request: ToolCallRequest | ModelRequest[Any]) -> Gate | AsyncGate:
        return calls.gate_for(self._options.gate, getattr(request.runtime, "context", None))

    def _attempt(self, gate: Gate | AsyncGate, request: ToolCallRequest) -> Attempt:
        arguments = _as_received(request.tool, request.tool_call["args"])
        run_context = getattr(request.runtime, "context", None)
        return self._options.attempt(gate, run_context, request.tool_call["name"], arguments)


def _said_by_user(state: Any) -> list[str]:
    """Less what LangChain writes in the user's name, such as a summary, which holds the words of tools."""
    messages = state.get("messages", ()) if isinstance(state, dict) else getattr(state, "messages", state)
    return [
        str(message.text)
        for message in (messages if isinstance(messages, list) else ())
        if isinstance(message, HumanMessage) and "lc_source" not in message.additional_kwargs
    ]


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
    text = refusal_text(call["name"], refusal)
    mark = {"ran": False} | ({"endsRun": True} if request.tool and request.tool.return_direct else {})
    return ToolMessage(
        text, name=call["name"], tool_call_id=call["id"], status="error", response_metadata={_MARK: mark}
    )


def _watched(attempt: Attempt, request: ToolCallRequest) -> ToolCallRequest:
    """The request, with a copy of its tool that tells the attempt how the tool's own code ended.

    The reply cannot say that: LangChain turns objects and exceptions into text, and when the call is cancelled, there
    is no reply while a sync tool's thread runs on.
    """
    if (tool := request.tool) is None:
        return request
    read = partial(_output, tool, request)
    watched = copy.copy(tool)
    object.__setattr__(watched, "_run", attempt.watch(tool._run, read))
    # Otherwise the tool's `_arun` only hands `_run` to a thread.
    if type(tool)._arun is not BaseTool._arun and getattr(tool, "coroutine", True):
        object.__setattr__(watched, "_arun", attempt.watch(tool._arun, read))
    return request.override(tool=watched)


def _output(tool: BaseTool, request: ToolCallRequest, returned: Any) -> Any:
    """What the tool's code returned, in a form that the reader of results knows."""
    if tool.response_format == "content_and_artifact" and isinstance(returned, tuple) and len(returned) == 2:
        return {"type": "tool", "tool_call_id": None, "content": returned[0], "artifact": returned[1]}
    return _answer(request, returned) or (None if isinstance(returned, Command) else returned)


def _noted(attempt: Attempt, request: ToolCallRequest, reply: Reply) -> Reply:
    """The reply is the outcome of a call that never reached the tool's code, such as one with wrong arguments."""
    attempt.result = answer = _answer(request, reply)
    if answer is not None and (warnings := warnings_text(attempt.decision)):
        answer.content = _extended(answer.content, warnings)
    return reply


def _answer(request: ToolCallRequest, reply: object) -> ToolMessage | None:
    answers = (message for message in _messages(reply) if isinstance(message, ToolMessage))
    return next((answer for answer in answers if answer.tool_call_id == request.tool_call["id"]), None)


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
    return request.override(system_message=system.model_copy(update={"content": _extended(system.content, context)}))


def _extended(content: str | list[Any], text: str) -> str | list[Any]:
    return f"{content}\n\n{text}" if isinstance(content, str) else [*content, {"type": "text", "text": text}]
