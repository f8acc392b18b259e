"""Function tools that run only if the gate allows.

Tools are wrapped, and not given the SDK's guardrails: an output guardrail is skipped when a tool raises or is
cancelled, and takes a handled error for a result, so it could not report how an action ended.
"""

import copy
import functools
import inspect
import json
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack
from contextvars import ContextVar
from typing import Any

from agents import FunctionTool, RunContextWrapper, Tool, function_tool
from agents.function_schema import function_schema
from agents.tool import (
    _DEFAULT_FAILURE_HANDLED_ATTR,
    _normalize_function_tool_callable,
    _validate_function_tool_output,
    maybe_invoke_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext
from pydantic import BaseModel

from phigate.client import Attempt
from phigate.client.attempt import LEASE_SECONDS
from phigate.client.errors import refusal_text, warnings_text
from phigate.client.failures import failure
from phigate.integrations import calls
from phigate.models.errors import EventError, InputError

running: ContextVar[tuple[ToolContext[Any], Attempt]] = ContextVar("running")
"""The guarded call that this task or thread works for."""


class RefusalText(str):
    """The output of a tool that did not run."""


def guard_tools(
    gate: calls.GateSource,
    tools: Iterable[Tool],
    *,
    lease: float = LEASE_SECONDS,
    wait_for_approval: float = 0,
    context: calls.ContextSource = None,
    user_messages: bool = True,
) -> list[Tool]:
    """Copies of function tools that run only if the gate allows. A block becomes the tool's output.

    Where the agent would take that output for its final answer, the block is raised.
    """
    options = calls.HookOptions(gate, lease, wait_for_approval, context, user_messages)
    return [guarded(options, tool) for tool in tools]


def guarded(options: calls.HookOptions, tool: Tool) -> FunctionTool:
    if not isinstance(tool, FunctionTool):
        raise InputError(f"only a function tool can be guarded, not a {type(tool).__name__}")
    copied = copy.copy(tool)
    copied.on_invoke_tool = GuardedInvoker(options, tool)
    return copied


class GuardedInvoker:
    """A guarded tool's `on_invoke_tool`."""

    def __init__(self, options: calls.HookOptions, tool: FunctionTool) -> None:
        self._options = options
        self._tool = tool
        function = _function_of(tool)
        self._schema = None if function is None else _parameters(tool, function)
        self._watched = _watched(tool, function) if inspect.isfunction(function) or inspect.ismethod(function) else None

    async def __call__(self, context: ToolContext[Any], text: str) -> Any:
        options, tool = self._options, self._tool
        gate = calls.gate_for(options.gate, context.context)
        if options.hears_user:
            await gate._loop.wait_on(calls.pass_on(gate, _said_by_user(context)))
        async with AsyncExitStack() as stack:
            try:
                arguments = calls.as_received(self._schema, _arguments(text))
                attempt = options.attempt(gate, context.context, tool.qualified_name, arguments)
                await stack.enter_async_context(attempt)
            except calls.REFUSALS as refusal:
                if ends_run(getattr(context.agent, "tool_use_behavior", None), tool):
                    raise
                # Marks the text as an error, which the SDK does not hold against the tool's output schema.
                setattr(context, _DEFAULT_FAILURE_HANDLED_ATTR, True)
                return RefusalText(refusal_text(tool.name, refusal))
            stack.enter_context(calls.in_tool())
            stack.callback(running.reset, running.set((context, attempt)))
            attempt.result = output = await self._runner(attempt).on_invoke_tool(context, text)
        return output if tool.output_json_schema else _warned(output, warnings_text(attempt.decision))

    def _runner(self, attempt: Attempt) -> FunctionTool:
        """The SDK turns an exception into text for the model, which must still count as what it was."""

        async def failed(context: RunContextWrapper[Any], error: Exception) -> Any:
            attempt.ok = failure(error).ok
            return await maybe_invoke_function_tool_failure_error_function(
                function_tool=self._tool, context=context, error=error
            )

        return set_function_tool_failure_error_function(copy.copy(self._watched or self._tool), failed)


def ends_run(behavior: object, tool: FunctionTool) -> bool:
    """Whether an agent with this `tool_use_behavior` takes the tool's output for its final answer."""
    if isinstance(behavior, dict):
        return not {tool.name, tool.qualified_name}.isdisjoint(behavior.get("stop_at_tool_names", ()))
    return behavior == "stop_on_first_tool"


def _function_of(tool: FunctionTool) -> Callable[..., Any] | None:
    """What `function_tool` was given, with a callable object as the function that the SDK makes of it."""
    given = getattr(tool, "__wrapped__", None)
    return None if given is None else _normalize_function_tool_callable(given, None, tool.name, False)[0]


def _watched(tool: FunctionTool, function: Callable[..., Any]) -> FunctionTool:
    """The tool made again, around a function that tells the attempt how the tool's own code ended.

    The SDK runs a sync function in a thread, which goes on after a timeout or a cancellation.
    """

    def checked(output: Any) -> Any:
        adapter = tool._output_type_adapter
        return _validate_function_tool_output(tool_name=tool.name, output=output, output_type_adapter=adapter)

    @functools.wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        return checked(running.get()[1].watch(function)(*args, **kwargs))

    @functools.wraps(function)
    async def run_async(*args: Any, **kwargs: Any) -> Any:
        return checked(await running.get()[1].watch(function)(*args, **kwargs))

    remake = function_tool(name_override=tool.name, use_docstring_info=False, strict_mode=tool.strict_json_schema)
    return remake(run_async if inspect.iscoroutinefunction(function) else run)


def _parameters(tool: FunctionTool, function: Callable[..., Any]) -> type[BaseModel]:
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


def _said_by_user(context: RunContextWrapper[Any]) -> list[str]:
    texts = []
    items: list[Any] = context.turn_input
    for item in items:
        if isinstance(item, dict) and item.get("role") == "user":
            content = item.get("content") or []
            texts += [content] if isinstance(content, str) else [part.get("text", "") for part in content]
    return texts


def _warned(output: Any, warnings: str) -> Any:
    """Content for the model, such as an image, stays that. Anything else the SDK would turn into text as well."""
    if not warnings:
        return output
    parts = output if isinstance(output, list) else [output]
    kinds = [part.get("type") if isinstance(part, dict) else getattr(part, "type", None) for part in parts]
    if kinds and all(kind in ("text", "image", "file") for kind in kinds):
        return [*parts, {"type": "text", "text": warnings}]
    return f"{output}\n\n{warnings}"
