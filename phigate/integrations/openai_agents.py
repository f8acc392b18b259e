"""The gate for the OpenAI Agents SDK. Needs `phigate[openai-agents]`.

Tools are wrapped, and not given the SDK's guardrails: an output guardrail is skipped when a tool raises or is
cancelled, and takes a handled error for a result, so it could not report how an action ended.
"""

import copy
import json
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AsyncExitStack
from typing import Any

from agents import Agent, FunctionTool, RunContextWrapper, Tool
from agents.function_schema import function_schema
from agents.tool import (
    _DEFAULT_FAILURE_HANDLED_ATTR,
    maybe_invoke_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext
from pydantic import BaseModel

from phigate.client import Attempt
from phigate.client.attempt import LEASE_SECONDS
from phigate.integrations import calls
from phigate.models.errors import EventError, InputError


def guard_tools(
    gate: calls.GateSource, tools: Iterable[Tool], *, lease: float = LEASE_SECONDS, wait_for_approval: float = 0
) -> list[Tool]:
    """Copies of function tools that run only if the gate allows. A block becomes the tool's output."""
    return [_guarded(gate, tool, lease, wait_for_approval) for tool in tools]


def with_prompt_context(
    gate: calls.GateSource, instructions: str = ""
) -> Callable[[RunContextWrapper[Any], Agent[Any]], Awaitable[str]]:
    """An agent's `instructions`, followed at each turn by Φ and the claims to re-verify."""

    async def current(run: RunContextWrapper[Any], _: Agent[Any]) -> str:
        context = await calls.context_soon(calls.gate_for(gate, run.context))
        return "\n\n".join(part for part in (instructions, context) if part)

    return current


def _guarded(source: calls.GateSource, tool: Tool, lease: float, wait_for_approval: float) -> FunctionTool:
    if not isinstance(tool, FunctionTool):
        raise InputError(f"only a function tool can be guarded, not a {type(tool).__name__}")
    schema = _parameters(tool)

    async def invoke(context: ToolContext[Any], text: str) -> Any:
        gate = calls.gate_for(source, context.context)
        async with AsyncExitStack() as stack:
            try:
                arguments = calls.as_received(schema, _arguments(text))
                attempt = await stack.enter_async_context(
                    gate.attempt(tool.qualified_name, arguments, lease=lease, wait_for_approval=wait_for_approval)
                )
            except calls.REFUSALS as refusal:
                # Marks the text as an error, which the SDK does not hold against the tool's output schema.
                setattr(context, _DEFAULT_FAILURE_HANDLED_ATTR, True)
                return calls.refusal_text(tool.name, refusal)
            output = await _noting_failure(tool, attempt).on_invoke_tool(context, text)
            attempt.result = calls.as_data(output)
            return output

    guarded = copy.copy(tool)
    guarded.on_invoke_tool = invoke
    return guarded


def _parameters(tool: FunctionTool) -> type[BaseModel] | None:
    if (function := getattr(tool, "__wrapped__", None)) is None:
        return None
    schema = function_schema(function, name_override=tool.name, use_docstring_info=False, strict_json_schema=False)
    return schema.params_pydantic_model


def _arguments(text: str) -> dict[str, Any]:
    try:
        arguments = json.loads(text or "{}")
    except (ValueError, RecursionError) as error:
        raise EventError(f"the arguments are not valid JSON: {error}") from None
    if not isinstance(arguments, dict):
        raise EventError("the arguments should be a JSON object")
    return arguments


def _noting_failure(tool: FunctionTool, attempt: Attempt) -> FunctionTool:
    """The SDK turns an exception into text for the model, which must still count as a failure."""

    async def failed(context: RunContextWrapper[Any], error: Exception) -> Any:
        attempt.ok = False
        return await maybe_invoke_function_tool_failure_error_function(function_tool=tool, context=context, error=error)

    return set_function_tool_failure_error_function(copy.copy(tool), failed)
